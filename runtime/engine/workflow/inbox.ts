import type { Delivery, Program } from "../../sandbox/protocol.ts";

export interface Letter {
  callId?: string;
  /** Called at the last moment, so that large replayed values are not all in memory at once. */
  open(): Delivery;
  child?: Program;
  /** Called when the script has done all that the letter caused. */
  afterwards?: () => void;
}

/**
 * Decides the order in which the script learns things, so that a resume can repeat it: first what follows from the
 * script alone (a refused call, a child's start), then replays in their recorded order, then live results as they came.
 */
export class Inbox {
  readonly #immediate: Letter[] = [];
  /** In their recorded order. */
  readonly #replays: { order: number; letter: Letter }[] = [];
  readonly #live: Letter[] = [];
  #wake = () => {};

  get hasReplays(): boolean {
    return this.#replays.length > 0;
  }

  addImmediate(letter: Letter): void {
    this.#immediate.push(letter);
  }

  addReplay(order: number, letter: Letter): void {
    let [low, high] = [0, this.#replays.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#replays[middle]?.order ?? 0) < order) low = middle + 1;
      else high = middle;
    }
    this.#replays.splice(low, 0, { order, letter });
  }

  addLive(letter: Letter): void {
    this.#live.push(letter);
    this.#wake();
  }

  /** Undefined once the signal has aborted. */
  async next(signal: AbortSignal): Promise<Letter | undefined> {
    while (!signal.aborted) {
      const letter = this.#immediate.shift() ?? this.#replays.shift()?.letter ?? this.#live.shift();
      if (letter) return letter;
      await new Promise<void>((wake) => {
        this.#wake = wake;
        signal.onabort = () => wake();
      });
    }
    return undefined;
  }
}
