/** Node fires a longer timeout at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

interface Alarm {
  remainingMs: number;
  setAt: number;
  ring: () => void;
  timer?: NodeJS.Timeout;
}

/** The alarms of a run's time limits. They stand still while the run is paused. */
export class RunClock {
  readonly #alarms = new Set<Alarm>();
  #isStopped = false;

  /** Returns the function that cancels the alarm. */
  after(milliseconds: number, ring: () => void): () => void {
    const alarm: Alarm = { remainingMs: milliseconds, setAt: 0, ring };
    this.#alarms.add(alarm);
    if (!this.#isStopped) this.#set(alarm);
    return () => {
      clearTimeout(alarm.timer);
      this.#alarms.delete(alarm);
    };
  }

  stop(): void {
    if (this.#isStopped) return;
    this.#isStopped = true;
    for (const alarm of this.#alarms) {
      clearTimeout(alarm.timer);
      alarm.remainingMs -= performance.now() - alarm.setAt;
    }
  }

  start(): void {
    if (!this.#isStopped) return;
    this.#isStopped = false;
    for (const alarm of this.#alarms) this.#set(alarm);
  }

  #set(alarm: Alarm): void {
    alarm.setAt = performance.now();
    const ring = () => {
      alarm.remainingMs -= MAX_TIMER_MS;
      if (alarm.remainingMs > 0) return this.#set(alarm);
      this.#alarms.delete(alarm);
      alarm.ring();
    };
    alarm.timer = setTimeout(ring, Math.max(0, Math.min(alarm.remainingMs, MAX_TIMER_MS)));
  }
}
