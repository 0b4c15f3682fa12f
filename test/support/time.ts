// Clocks for the engine that a test moves itself.
import { until } from "../../dev/lab/until.ts";
import { type Clock, systemClock } from "../../runtime/common/clock.ts";

/** A short time limit can run out while the machine stalls. So a test sets this long one, and skips that time. */
export const LIMIT_MS = 100_000;

/** Its time passes only when it is told to. */
export class ManualClock implements Clock {
  protected readonly timers = new Set<{ at: number; ring(): void }>();
  #now = 0;

  now(): number {
    return this.#now;
  }

  after(ms: number, ring: () => void): () => void {
    const timer = { at: this.now() + ms, ring };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  /** Moves on to the next timer and rings it. False if none is due by `limit`. */
  ringNext(limit = Infinity): boolean {
    const next = this.timers.values().reduce((a, b) => (a && a.at <= b.at ? a : b), undefined);
    if (!next || next.at > limit) return false;
    this.freeze(Math.max(0, next.at - this.now()));
    this.timers.delete(next);
    next.ring();
    return true;
  }

  skip(ms = LIMIT_MS): void {
    const end = this.now() + ms;
    while (this.ringNext(end));
    this.freeze(Math.max(0, end - this.now()));
  }

  /** Lets more than a stall limit pass, in steps that each wait for a sign of life to set that limit anew. */
  async outlast(stallMs: number): Promise<void> {
    for (const _step of [1, 2]) {
      const known = new Set(this.timers);
      await until(() => this.timers.difference(known).size > 0, "a sign of life");
      this.skip(0.75 * stallMs);
    }
  }

  /** The time passes and no timer rings, as in a suspended process. */
  freeze(ms: number): void {
    this.#now += ms;
  }
}

/** Real time passes on it too. */
export class SkippableClock extends ManualClock {
  override now(): number {
    return Date.now() + super.now();
  }

  override after(ms: number, ring: () => void): () => void {
    const cancel = () => {
      for (const stop of stops) stop();
    };
    const ringOnce = () => {
      cancel();
      ring();
    };
    const stops = [super.after(ms, ringOnce), systemClock.after(ms, ringOnce)];
    return cancel;
  }
}
