import type { FactOf } from "../../store/events.ts";
import type { RunClock } from "./clock.ts";

export type Wait = Omit<FactOf<"wait_started">, "type">;

/** What a run waits for: providers and people. Its clock stands still meanwhile, and the journal has the oldest reason. */
export class Waits {
  readonly #clock: RunClock;
  readonly #record: (fact: FactOf<"wait_started" | "wait_ended">) => void;
  readonly #waits = new Map<object, Wait>();
  #shown: Wait | undefined;

  constructor(clock: RunClock, record: (fact: FactOf<"wait_started" | "wait_ended">) => void) {
    this.#clock = clock;
    this.#record = record;
  }

  /** Begins, changes or, with no `wait`, ends the wait for `cause`. */
  set(cause: object, wait: Wait | undefined): void {
    if (wait) this.#waits.set(cause, wait);
    else if (!this.#waits.delete(cause)) return;
    const [oldest] = this.#waits.values();
    if (oldest?.reason === this.#shown?.reason && oldest?.until === this.#shown?.until) return;
    this.#shown = oldest;
    this.#clock.hold("wait", oldest !== undefined);
    this.#record(oldest ? { type: "wait_started", ...oldest } : { type: "wait_ended" });
  }
}
