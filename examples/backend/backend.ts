// Watches a customer's wallet, and credits each of its final deposits once.
//
//   node dist/backend.js WALLET CUSTOMER
//
// It reads REEFLOG_URL and REEFLOG_API_TOKEN, and may be killed at any moment.

import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import { load, save, type Ledger } from "./ledger.js";
import type { components, paths } from "./reeflog.js";

type Change = components["schemas"]["ChangePage"]["items"][number];
type Problem = components["schemas"]["Problem"];

const LEDGER = "ledger.json";
const CONSUMER = "backend";

const [wallet, customer] = process.argv.slice(2);
const { REEFLOG_URL, REEFLOG_API_TOKEN } = process.env;
if (!wallet || !customer || !REEFLOG_URL || !REEFLOG_API_TOKEN) {
  throw new Error("set REEFLOG_URL and REEFLOG_API_TOKEN, and give a wallet and a customer");
}
const reeflog = createClient<paths>({
  baseUrl: REEFLOG_URL,
  headers: { Authorization: `Bearer ${REEFLOG_API_TOKEN}` },
});

/** Every call here may be repeated, so it waits out a server that is down or busy. */
async function call<T>(
  request: () => Promise<{ data?: T; error?: Problem; response: Response }>,
): Promise<T> {
  for (;;) {
    const reply = await request().catch(() => undefined);
    if (reply?.data) return reply.data;
    if (reply && reply.response.status < 500 && reply.error?.cause !== "busy") {
      throw new Error(reply.error?.message);
    }
    console.error("reeflog is not available; trying again");
    await sleep(1000);
  }
}

function apply(ledger: Ledger, change: Change): void {
  if (change.type === "reorg") {
    for (const id of change.entry_ids ?? []) {
      if (ledger.deposits[id]?.seq === change.seq) delete ledger.deposits[id];
    }
    return;
  }
  if (!change.entries) console.error(`look into ${change.signature}: its balances are unknown`);
  for (const { id, address, label, mint, delta } of change.entries ?? []) {
    if (delta === null) {
      console.error(`look into ${id}: its amount is unknown`);
    } else if (address === wallet && BigInt(delta) > 0n) {
      ledger.deposits[id] ??= { customer: label ?? customer, mint, amount: delta, seq: change.seq };
    }
  }
}

const add = [{ address: wallet, label: customer, wallet: true }];
await call(() => reeflog.PATCH("/v1/addresses", { body: { add } }));

const ledger = load(LEDGER);
for (;;) {
  const query = { after: ledger.cursor, settled: true, transfers: true, logs: false, wait: 30 };
  const page = await call(() => reeflog.GET("/v1/changes", { params: { query } }));
  if (page.hold) console.error(`waiting for the ${page.hold.owed} of ${page.hold.signature}`);
  for (const change of page.items) apply(ledger, change);
  ledger.cursor = page.next;
  save(LEDGER, ledger);
  // The ledger has the cursor that counts. The server's copy makes pruning wait, and shows the lag.
  const consumer = { params: { path: { name: CONSUMER } }, body: { cursor: page.next } };
  await call(() => reeflog.PUT("/v1/consumers/{name}", consumer));
}
