import { closeSync, fstatSync, openSync, readSync, type Stats } from "node:fs";

export const NEWLINE = 0x0a;
/** So many of the bytes already taken are read again, to notice a file that was rewritten in place. */
const OVERLAP_BYTES = 256;

export interface Line {
  /** Counted from 1. */
  number: number;
  bytes: Buffer;
  /** False for a last line that has no newline, which its writer may not have finished. */
  isWhole: boolean;
}

function readRange(descriptor: number, from: number, to: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.max(0, to - from));
  return bytes.subarray(0, readSync(descriptor, bytes, 0, bytes.length, from));
}

/** Reads a file that grows, each line once. Lines are bytes, as a write may end in the middle of a character. */
export class LineReader {
  readonly #path: string;
  readonly #onRestart: () => void;
  #seen: Stats | undefined;
  #offset = 0;
  #lineNumber = 1;
  #overlap = Buffer.alloc(0);

  /** `onRestart` is called when the lines given so far are no longer the file's, and it is read from its start. */
  constructor(path: string, onRestart: () => void) {
    this.#path = path;
    this.#onRestart = onRestart;
  }

  /** How many bytes have been taken. */
  get offset(): number {
    return this.#offset;
  }

  /** Offers each new line. One that `take` turns down or throws on is offered again by the next read. */
  read(take: (line: Line) => boolean): void {
    const bytes = this.#newBytes();
    let start = 0;
    try {
      while (start < bytes.length) {
        const newline = bytes.indexOf(NEWLINE, start);
        const isWhole = newline >= 0;
        const end = isWhole ? newline + 1 : bytes.length;
        if (!take({ number: this.#lineNumber, bytes: bytes.subarray(start, end), isWhole })) break;
        if (isWhole) this.#lineNumber++;
        start = end;
      }
    } finally {
      const taken = bytes.subarray(0, start).subarray(-OVERLAP_BYTES);
      this.#overlap = Buffer.concat([this.#overlap, taken]).subarray(-OVERLAP_BYTES);
      this.#offset += start;
    }
  }

  #newBytes(): Buffer {
    const descriptor = openSync(this.#path, "r");
    try {
      const stats = fstatSync(descriptor);
      const bytes = readRange(descriptor, this.#offset - this.#overlap.length, stats.size);
      const isContinued = this.#isContinued(stats, bytes);
      this.#seen = stats;
      if (isContinued) return bytes.subarray(this.#overlap.length);
      this.#offset = 0;
      this.#lineNumber = 1;
      this.#overlap = Buffer.alloc(0);
      this.#onRestart();
      return readRange(descriptor, 0, stats.size);
    } finally {
      closeSync(descriptor);
    }
  }

  #isContinued({ ino, size, mtimeMs }: Stats, bytes: Buffer): boolean {
    const [seen, overlap] = [this.#seen, this.#overlap];
    if (!seen || overlap.length === 0) return true;
    const wasEdited = size === seen.size && mtimeMs !== seen.mtimeMs;
    if (ino !== seen.ino || wasEdited || !bytes.subarray(0, overlap.length).equals(overlap)) return false;
    if (overlap.at(-1) === NEWLINE) return true;
    // A line that was taken before its newline came must have had no more to it.
    const newline = bytes.indexOf(NEWLINE, overlap.length);
    return !bytes.toString("utf8", overlap.length, newline < 0 ? undefined : newline).trim();
  }
}
