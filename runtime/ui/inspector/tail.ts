import { closeSync, openSync, readSync, statSync } from "node:fs";

/** A file of JSON lines that may still be growing. Each line is read once, and only when it is whole. */
export class Tail<Entry> {
  readonly #path: string;
  readonly #parse: (value: unknown, where: string) => Entry;
  readonly #entries: Entry[] = [];
  #offset = 0;
  #lineNumber = 0;
  /** The lines that could not be read. A screen shows the rest, and says so. */
  readonly damaged: number[] = [];

  constructor(path: string, parse: (value: unknown, where: string) => Entry) {
    [this.#path, this.#parse] = [path, parse];
  }

  read(): readonly Entry[] {
    const size = statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
    if (size <= this.#offset) return this.#entries;
    const bytes = Buffer.alloc(size - this.#offset);
    const descriptor = openSync(this.#path, "r");
    try {
      readSync(descriptor, bytes, 0, bytes.length, this.#offset);
    } finally {
      closeSync(descriptor);
    }
    const decoder = new TextDecoder();
    for (let start = 0, end = bytes.indexOf("\n"); end >= 0; start = end + 1, end = bytes.indexOf("\n", start)) {
      this.#take(decoder.decode(bytes.subarray(start, end)));
      this.#offset += end + 1 - start;
    }
    return this.#entries;
  }

  #take(line: string): void {
    this.#lineNumber++;
    try {
      if (line.trim()) this.#entries.push(this.#parse(JSON.parse(line), this.#path));
    } catch {
      this.damaged.push(this.#lineNumber);
    }
  }
}
