// @solana/kit, which leaves reconnecting to its caller.
import { setTimeout as sleep } from "node:timers/promises";
import { createSolanaRpcSubscriptions } from "@solana/kit";

const [url, address] = process.argv.slice(2);
const node = createSolanaRpcSubscriptions(url);
const plain = (_, value) => (typeof value === "bigint" ? Number(value) : value);

async function follow(commitment) {
  for (;;) {
    try {
      const logs = await node
        .logsNotifications({ mentions: [address] }, { commitment })
        .subscribe({ abortSignal: new AbortController().signal });
      for await (const { context, value } of logs) {
        console.log(JSON.stringify({ commitment, slot: context.slot, ...value }, plain));
      }
    } catch (error) {
      console.error(error.message);
    }
    await sleep(300);
  }
}

await Promise.all(["confirmed", "finalized"].map(follow));
