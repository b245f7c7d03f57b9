// @solana/kit, which leaves reconnecting to its caller.
import { setTimeout as sleep } from "node:timers/promises";
import { createSolanaRpcSubscriptions } from "@solana/kit";

const [url, address] = process.argv.slice(2);
const node = createSolanaRpcSubscriptions(url);
const plain = (_, value) => (typeof value === "bigint" ? Number(value) : value);

async function follow(commitment) {
  for (;;) {
    const attempt = new AbortController();
    try {
      const logs = await node
        .logsNotifications({ mentions: [address] }, { commitment })
        .subscribe({ abortSignal: attempt.signal });
      for await (const { context, value } of logs) {
        console.log(JSON.stringify({ commitment, slot: context.slot, ...value }, plain));
      }
    } catch (error) {
      console.error(error.message);
    }
    attempt.abort(); // Or kit would answer the next attempt with this one's failure.
    await sleep(300);
  }
}

await Promise.all(["confirmed", "finalized"].map(follow));
