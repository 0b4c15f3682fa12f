import { isMissing } from "../../common/files.ts";
import { type Line, LineReader } from "../../store/line-reader.ts";

const decoder = new TextDecoder();

/** All the entries of a file of JSON lines that may still be growing, or not be there yet. */
export class Tail<Entry> {
  readonly #path: string;
  readonly #parse: (value: unknown, where: string) => Entry;
  readonly #lines: LineReader;
  #entries: Entry[] = [];
  /** The lines that could not be read. A screen shows the rest, and says so. */
  damaged: number[] = [];

  constructor(path: string, parse: (value: unknown, where: string) => Entry) {
    this.#path = path;
    this.#parse = parse;
    this.#lines = new LineReader(path, () => {
      this.#entries = [];
      this.damaged = [];
    });
  }

  /** The list grows in place, and is a new one after the file was replaced. */
  read(): readonly Entry[] {
    try {
      this.#lines.read((line) => this.#take(line));
    } catch (error) {
      if (!isMissing(error)) throw error;
    }
    return this.#entries;
  }

  #take({ number, bytes, isWhole }: Line): boolean {
    const text = decoder.decode(bytes);
    if (!text.trim()) return isWhole;
    try {
      this.#entries.push(this.#parse(JSON.parse(text), this.#path));
    } catch {
      if (!isWhole) return false;
      this.damaged.push(number);
    }
    return true;
  }
}
