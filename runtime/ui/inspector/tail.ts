import { isMissing } from "../../common/files.ts";
import { type Line, LineReader } from "../../store/line-reader.ts";

const decoder = new TextDecoder();

/** Gives the entries that a line stands for. */
type Parse<Entry> = (value: unknown, where: string) => Entry[];

/** All the entries of a file of JSON lines that may still be growing, or not be there yet. */
export class Tail<Entry> {
  readonly #path: string;
  #parse: Parse<Entry>;
  readonly #lines: LineReader;
  #entries: Entry[] = [];
  /** The lines that could not be read. A screen shows the rest, and says so. */
  damaged: number[] = [];

  /** A parser may remember earlier lines, so a file that was replaced gets a new one. */
  constructor(path: string, createParser: () => Parse<Entry>) {
    this.#path = path;
    this.#parse = createParser();
    this.#lines = new LineReader(path, () => {
      this.#parse = createParser();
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
      for (const entry of this.#parse(JSON.parse(text), this.#path)) this.#entries.push(entry);
    } catch {
      if (!isWhole) return false;
      this.damaged.push(number);
    }
    return true;
  }
}
