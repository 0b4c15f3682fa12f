import type { CommandOptions } from "./processes.ts";

const TAIL_BYTES = 4096;
/** Most commands are over sooner, and cost nothing. */
const EVERY_MS = 1000;

/** The end of one command's output, for whoever looks while it runs. */
export class Tail {
  readonly #show: (tail: string) => void;
  #bytes = Buffer.alloc(0);
  #next: NodeJS.Timeout | undefined;
  #wasShown = false;
  #hasEnded = false;

  constructor(show: (tail: string) => void) {
    this.#show = show;
  }

  watch(options: CommandOptions): CommandOptions {
    const through = (pass: (data: Buffer) => void) => (data: Buffer) => {
      this.#add(data);
      pass(data);
    };
    return { ...options, onData: through(options.onData), onStderr: options.onStderr && through(options.onStderr) };
  }

  end(): void {
    this.#hasEnded = true;
    clearTimeout(this.#next);
    if (this.#wasShown) this.#show("");
  }

  #add(data: Buffer): void {
    if (this.#hasEnded) return;
    this.#bytes = Buffer.concat([this.#bytes, data.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    this.#next ??= setTimeout(() => {
      [this.#next, this.#wasShown] = [undefined, true];
      this.#show(this.#bytes.toString());
    }, EVERY_MS);
  }
}
