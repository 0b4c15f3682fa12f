const USUAL_INTERVAL = 4;
const MAX_INTERVAL = 64;
/** A raise adds this share of the limit, and at least one. */
const STEP = 1 / 16;

/** One try of a request, as it went through the limiter. */
export interface Sending {
  /** Its place among all that the limiter has let through. */
  serial: number;
  /** How many requests were then open, itself included. */
  openAtSend: number;
}

/** How many requests a provider takes at once, as learned from its refusals. There is no limit until the first. */
export class ConcurrencyLimit {
  value = Number.POSITIVE_INFINITY;
  /** How many requests must be served before the next raise. */
  #interval = USUAL_INTERVAL;
  #served = 0;
  /** The last raise has been neither served nor refused yet. */
  #isOnTrial = false;
  /** The refusals since which no new request has been served. */
  #streak: { limitBefore: number; lastSent: number; isTotal: boolean } | undefined;

  /** Whether only the last raise let this request in. */
  isTrial({ openAtSend }: Sending): boolean {
    return this.#isOnTrial && openAtSend >= this.value;
  }

  /** Each refusal takes one away, so a burst leaves just as many as the provider took. `open` includes the refused. */
  narrow(refused: Sending, open: number, lastSent: number): void {
    // If the limit is still where it was, it is tried less often.
    const interval = Math.max(USUAL_INTERVAL, this.#interval);
    this.#interval = this.isTrial(refused) ? Math.min(MAX_INTERVAL, interval * 4) : interval;
    this.#streak ??= { limitBefore: this.value, lastSent, isTotal: false };
    this.value = Math.max(1, Math.min(this.value, Math.max(refused.openAtSend, open)) - 1);
    this.#isOnTrial = false;
    this.#served = 0;
  }

  /** The refusals have left no request open. */
  noteNoneOpen(): void {
    if (this.#streak) this.#streak.isTotal = true;
  }

  noteServed(served: Sending): void {
    if (this.#streak && served.serial > this.#streak.lastSent) this.#streak = undefined;
    if (this.isTrial(served)) {
      this.#isOnTrial = false;
      this.#interval = Math.max(1, this.#interval / 4);
    }
    if (this.#isOnTrial || ++this.#served < this.#interval || this.value === Number.POSITIVE_INFINITY) return;
    this.value += Math.ceil(this.value * STEP);
    this.#isOnTrial = true;
    this.#served = 0;
  }

  /** A provider that refused everybody has said nothing about its limit, so half of the old one is tried. */
  reopen(waiting: number): void {
    if (!this.#streak?.isTotal) return;
    const { limitBefore } = this.#streak;
    // With one request or none there was no crowd to narrow.
    this.value = waiting <= 1 ? limitBefore : Math.max(this.value, Math.ceil(Math.min(limitBefore, waiting) / 2));
    this.#interval = USUAL_INTERVAL;
    this.#streak = undefined;
  }
}
