import type { Clock } from "../../common/clock.ts";

/** An alarm counts down in steps. One that takes much longer shows that the process was suspended or the machine slept. */
const STEP_MS = 1000;
const MAX_COUNTED_MS = 2 * STEP_MS;

interface Alarm {
  remainingMs: number;
  setAt: number;
  ring(): void;
  unset?(): void;
}

/** What time limits count. It stands still when it is told to, and while the process does. */
export class Stopwatch {
  readonly #clock: Clock;
  readonly #alarms = new Set<Alarm>();
  #isRunning = true;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Gives the function that cancels the alarm. */
  after(milliseconds: number, ring: () => void): () => void {
    const alarm: Alarm = { remainingMs: milliseconds, setAt: 0, ring };
    this.#alarms.add(alarm);
    if (this.#isRunning) this.#set(alarm);
    return () => {
      alarm.unset?.();
      this.#alarms.delete(alarm);
    };
  }

  setRunning(isRunning: boolean): void {
    if (isRunning === this.#isRunning) return;
    this.#isRunning = isRunning;
    for (const alarm of this.#alarms) {
      if (isRunning) this.#set(alarm);
      else this.#count(alarm);
    }
  }

  #count(alarm: Alarm): void {
    alarm.unset?.();
    alarm.remainingMs -= Math.max(0, Math.min(this.#clock.now() - alarm.setAt, MAX_COUNTED_MS));
  }

  #set(alarm: Alarm): void {
    alarm.setAt = this.#clock.now();
    alarm.unset = this.#clock.after(Math.min(alarm.remainingMs, STEP_MS), () => {
      this.#count(alarm);
      if (alarm.remainingMs > 0) return this.#set(alarm);
      this.#alarms.delete(alarm);
      alarm.ring();
    });
  }
}
