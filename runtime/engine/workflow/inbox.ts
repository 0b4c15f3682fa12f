import type { Delivery, Program } from "../../sandbox/protocol.ts";

export interface PendingDelivery {
  callId?: string;
  /** Called at the last moment, so that large replayed values are not all in memory at once. */
  open(): Delivery;
  child?: Program;
  /** Called when the script has done all that the delivery caused. */
  afterwards?: () => void;
}

/**
 * Decides the order in which the script learns things, so that a resume can repeat it: first what follows from the
 * script alone (a refused call, a child's start), then replays in their recorded order, then live results as they came.
 */
export class Inbox {
  readonly #immediate: PendingDelivery[] = [];
  /** In their recorded order. */
  readonly #replays: { order: number; pending: PendingDelivery }[] = [];
  readonly #live: PendingDelivery[] = [];
  /** Has `next` look again. */
  wake = () => {};

  get hasImmediate(): boolean {
    return this.#immediate.length > 0;
  }

  get hasReplays(): boolean {
    return this.#replays.length > 0;
  }

  addImmediate(pending: PendingDelivery): void {
    this.#immediate.push(pending);
  }

  addReplay(order: number, pending: PendingDelivery): void {
    let [low, high] = [0, this.#replays.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#replays[middle]?.order ?? 0) < order) low = middle + 1;
      else high = middle;
    }
    this.#replays.splice(low, 0, { order, pending });
  }

  addLive(pending: PendingDelivery): void {
    this.#live.push(pending);
    this.wake();
  }

  /** Undefined once the signal has aborted, or nothing more can come. */
  async next(signal: AbortSignal, isHopeless: () => boolean): Promise<PendingDelivery | undefined> {
    while (!signal.aborted) {
      const pending = this.#immediate.shift() ?? this.#replays.shift()?.pending ?? this.#live.shift();
      if (pending || isHopeless()) return pending;
      await new Promise<void>((wake) => {
        this.wake = wake;
        signal.onabort = () => wake();
      });
    }
    return undefined;
  }
}
