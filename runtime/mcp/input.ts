// The SDK's transport closes for good at a message past its limit. This keeps such a message from it.
import { Transform } from "node:stream";
import { MIB } from "../common/files.ts";

/** The largest args, with room for their escapes. */
export const MAX_MESSAGE_BYTES = 64 * MIB;

const NEWLINE = 10;
const EDGE_BYTES = 256;
const ID = String.raw`"id"\s*:\s*(-?\d+|"[^"\\]*")`;
const SCALAR = String.raw`"\w+"\s*:\s*"[^"]*"`;
/** Clients write the id before the params or after them. */
const ID_FIRST = new RegExp(String.raw`^\s*\{\s*(?:${SCALAR}\s*,\s*)*${ID}`);
const ID_LAST = new RegExp(String.raw`${ID}(?:\s*,\s*${SCALAR})*\s*\}\s*$`);

/** Passes whole lines on. `refuse` gets the id of one that is too long, or null if that cannot be found. */
export function withinLimit(refuse: (id: string | number | null) => void, limit = MAX_MESSAGE_BYTES): Transform {
  let parts: Buffer[] = [];
  let size = 0;
  let head = "";
  let tail = "";
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      for (let start = 0; start < chunk.length; ) {
        const part = chunk.subarray(start, chunk.indexOf(NEWLINE, start) + 1 || chunk.length);
        start += part.length;
        if (size < EDGE_BYTES) head += part.toString("utf8", 0, EDGE_BYTES);
        tail = (tail + part.subarray(-EDGE_BYTES)).slice(-EDGE_BYTES);
        size += part.length;
        if (size > limit) parts = [];
        else parts.push(part);
        if (part.at(-1) !== NEWLINE) continue;
        if (size > limit) refuse(JSON.parse((ID_FIRST.exec(head) ?? ID_LAST.exec(tail))?.[1] ?? "null"));
        else this.push(Buffer.concat(parts));
        [parts, size, head, tail] = [[], 0, "", ""];
      }
      done();
    },
  });
}
