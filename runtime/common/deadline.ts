/** A timer that rings this late shows that the process was suspended or blocked. */
const LATE_MS = 50;

/**
 * A limit on waiting for another process or thread. Node rings overdue timers before it reads what has come meanwhile, so
 * a deadline that rings late gives the lost time back, up to its whole length.
 */
export class Deadline {
  readonly #limitMs: number;
  readonly #onMissed: () => void;
  readonly #timer: NodeJS.Timeout;
  #overtime: NodeJS.Timeout | undefined;
  #startedAt = performance.now();

  constructor(limitMs: number, onMissed: () => void) {
    this.#limitMs = limitMs;
    this.#onMissed = onMissed;
    this.#timer = setTimeout(() => this.#ring(), limitMs);
  }

  /** Also after it has been missed. */
  restart(): void {
    clearTimeout(this.#overtime);
    this.#startedAt = performance.now();
    this.#timer.refresh();
  }

  cancel(): void {
    clearTimeout(this.#overtime);
    clearTimeout(this.#timer);
  }

  #ring(): void {
    const lostMs = performance.now() - this.#startedAt - this.#limitMs;
    if (lostMs < LATE_MS) this.#onMissed();
    else this.#overtime = setTimeout(this.#onMissed, Math.min(lostMs, this.#limitMs));
  }
}
