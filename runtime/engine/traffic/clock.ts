/** Node fires a longer timeout at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** An alarm counts down in steps. One that takes much longer shows that the process was suspended or the machine slept. */
const STEP_MS = 1000;
const MAX_COUNTED_MS = 2 * STEP_MS;

interface Alarm {
  remainingMs: number;
  setAt: number;
  ring: () => void;
  timer?: NodeJS.Timeout;
}

function countStep(alarm: Alarm): void {
  alarm.remainingMs -= Math.min(performance.now() - alarm.setAt, MAX_COUNTED_MS);
}

/** The alarms of time limits. They stand still while there is any reason to hold them, and while the process does. */
export class RunClock {
  readonly #alarms = new Set<Alarm>();
  readonly #holds = new Set<string>();

  /** Returns the function that cancels the alarm. */
  after(milliseconds: number, ring: () => void): () => void {
    const alarm: Alarm = { remainingMs: milliseconds, setAt: 0, ring };
    this.#alarms.add(alarm);
    if (this.#holds.size === 0) this.#set(alarm);
    return () => {
      clearTimeout(alarm.timer);
      this.#alarms.delete(alarm);
    };
  }

  hold(reason: "pause" | "wait" | "outage" | "worker" | "end", isHeld: boolean): void {
    const wasHeld = this.#holds.size > 0;
    if (isHeld) this.#holds.add(reason);
    else this.#holds.delete(reason);
    if (wasHeld === this.#holds.size > 0) return;
    for (const alarm of this.#alarms) {
      if (wasHeld) this.#set(alarm);
      else {
        clearTimeout(alarm.timer);
        countStep(alarm);
      }
    }
  }

  #set(alarm: Alarm): void {
    alarm.setAt = performance.now();
    const endStep = () => {
      countStep(alarm);
      if (alarm.remainingMs > 0) return this.#set(alarm);
      this.#alarms.delete(alarm);
      alarm.ring();
    };
    alarm.timer = setTimeout(endStep, Math.max(0, Math.min(alarm.remainingMs, STEP_MS)));
  }
}
