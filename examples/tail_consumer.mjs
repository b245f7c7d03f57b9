// Consume events from Node, through `reeflog tail` and with no dependencies.
//
//     node tail_consumer.mjs reeflog.db position.txt [--follow, or other flags of tail]
//
// `--cursor` would move once a row is in the pipe, before this program has handled it. So the
// program keeps its own position and passes `--after`.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

const [db, positionFile, ...flags] = process.argv.slice(2);

async function handle(event) {
  const line = `${event.seq} ${event.signature} ${event.err === null ? "succeeded" : "failed"}\n`;
  await new Promise((done, fail) => process.stdout.write(line, (e) => (e ? fail(e) : done())));
}

function savePosition(position) {
  writeFileSync(`${positionFile}.new`, `${position}\n`, { flush: true });
  renameSync(`${positionFile}.new`, positionFile);
}

if (existsSync(positionFile)) flags.push("--after", readFileSync(positionFile, "utf8").trim());
const tail = spawn("reeflog", ["tail", "--db", db, ...flags], {
  stdio: ["ignore", "pipe", "inherit"],
});
const closed = once(tail, "close");
process.on("exit", () => tail.kill());
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

// Split on "\n" alone. A log line may hold U+2028, which some line readers also break at.
let unfinished = "";
for await (const chunk of tail.stdout.setEncoding("utf8")) {
  const lines = (unfinished + chunk).split("\n");
  unfinished = lines.pop();
  for (const line of lines) {
    const event = JSON.parse(line);
    await handle(event);
    savePosition(event.position ?? event.seq); // Only --settled rows have a position.
  }
}

// 3 means that tail stopped at a row whose payload is owed. It says so on stderr.
const [code] = await closed;
process.exitCode = code ?? 1;
