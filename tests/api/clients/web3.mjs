// @solana/web3.js, which reconnects and subscribes again by itself.
import { Connection, PublicKey } from "@solana/web3.js";

const [url, address] = process.argv.slice(2);
const connection = new Connection(`http://${new URL(url).host}`, { wsEndpoint: url });

for (const commitment of ["confirmed", "finalized"]) {
  const print = (value, { slot }) => console.log(JSON.stringify({ commitment, slot, ...value }));
  connection.onLogs(new PublicKey(address), print, commitment);
}
