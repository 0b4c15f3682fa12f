import { MAX_TIMER_MS } from "../traffic/clock.ts";

/** A host may take this long to boot before its silence counts as a stall. */
const BOOT_ALLOWANCE_MS = 60_000;

/** Notices an agent that has given no sign of life for `stallMinutes`. */
export class Watchdog {
  readonly stallMs: number;
  /** How often a busy agent must show that it is alive. */
  readonly pulseMs: number;
  readonly #onSilence: () => void;
  #timer: NodeJS.Timeout | undefined;
  #isBooting = false;

  constructor(stallMinutes: number, onSilence: () => void) {
    this.stallMs = Math.min(stallMinutes * 60_000, MAX_TIMER_MS - BOOT_ALLOWANCE_MS);
    this.pulseMs = Math.min(5000, this.stallMs / 4);
    this.#onSilence = onSilence;
  }

  start(): void {
    this.#set(true);
  }

  noteLife(): void {
    if (this.#isBooting) this.#set(false);
    else this.#timer?.refresh();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #set(isBooting: boolean): void {
    this.stop();
    this.#isBooting = isBooting;
    this.#timer = setTimeout(this.#onSilence, this.stallMs + (isBooting ? BOOT_ALLOWANCE_MS : 0));
  }
}
