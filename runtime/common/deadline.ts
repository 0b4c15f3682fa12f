import { type Clock, systemClock } from "./clock.ts";

/** A timer that rings this late shows that the process was suspended or blocked. */
const LATE_MS = 50;

/**
 * A limit on waiting for another process or thread. Node rings overdue timers before it reads what has come meanwhile, so
 * a deadline that rings late gives the lost time back, up to its whole length.
 */
export class Deadline {
  cancel = () => {};

  constructor(limitMs: number, onMissed: () => void, clock: Clock = systemClock) {
    const dueAt = clock.now() + limitMs;
    this.cancel = clock.after(limitMs, () => {
      const lostMs = clock.now() - dueAt;
      if (lostMs < LATE_MS) onMissed();
      else this.cancel = clock.after(Math.min(lostMs, limitMs), onMissed);
    });
  }
}
