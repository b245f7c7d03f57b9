// A ledger in one JSON file. In a database, `save` is the commit of one transaction.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

export interface Deposit {
  customer: string;
  mint: string | null; // Null for SOL.
  amount: string; // In base units, which may not fit a number.
  seq: number;
}

export interface Ledger {
  cursor?: string;
  deposits: Record<string, Deposit>; // By the id of the entry.
}

export function load(path: string): Ledger {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : { deposits: {} };
}

/** The deposits and the cursor reach the disk together, or not at all. */
export function save(path: string, ledger: Ledger): void {
  writeFileSync(`${path}.tmp`, JSON.stringify(ledger), { flush: true });
  renameSync(`${path}.tmp`, path);
}
