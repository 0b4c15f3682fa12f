import { Deadline } from "../../common/deadline.ts";
import { MAX_TIMER_MS } from "../traffic/clock.ts";

/** A host may take this long to boot before its silence counts as a stall. */
const BOOT_ALLOWANCE_MS = 60_000;

/** Notices an agent that has given no sign of life for `stallMinutes`. */
export class Watchdog {
  readonly stallMs: number;
  /** How often a busy agent must show that it is alive. */
  readonly pulseMs: number;
  readonly #onSilence: () => void;
  #deadline: Deadline | undefined;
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
    else this.#deadline?.restart();
  }

  stop(): void {
    this.#deadline?.cancel();
    this.#deadline = undefined;
  }

  #set(isBooting: boolean): void {
    this.stop();
    this.#isBooting = isBooting;
    this.#deadline = new Deadline(this.stallMs + (isBooting ? BOOT_ALLOWANCE_MS : 0), this.#onSilence);
  }
}
