import type { Failure } from "../../common/errors.ts";
import { count, duration } from "../../common/text.ts";
import type { Budget } from "../../script/meta.ts";
import type { RunClock } from "../traffic/clock.ts";
import type { Account } from "./account.ts";
import { accountFor, limitReached } from "./pricing.ts";

/** What one run, phase or child may use: tokens and dollars (in its account), calls, and time. */
export class Allowance {
  readonly account: Account | undefined;
  /** Set once its time is up. */
  expiry: Failure | undefined;
  /** Each is told if the time runs out. */
  readonly openCalls = new Set<(failure: Failure) => void>();
  readonly #name: string;
  readonly #budget: Budget;
  readonly #clock: RunClock;
  #calls = 0;
  #isTimed = false;

  constructor(name: string, budget: Budget & { outputTokens?: number | undefined }, clock: RunClock) {
    this.#name = name;
    this.#budget = budget;
    this.#clock = clock;
    this.account = accountFor(name, budget);
  }

  /** Why it cannot take another call, if it cannot. */
  get refusal(): Failure | undefined {
    const { maxAgents } = this.#budget;
    if (maxAgents === undefined || this.#calls < maxAgents) return undefined;
    const message = `The limit of ${this.#name}, ${count(maxAgents, "agent")} (maxAgents), is reached.`;
    return limitReached(this.#name, "maxAgents", message);
  }

  countCall(): void {
    this.#calls++;
  }

  /** Its time runs from when its first agent starts. */
  startClock(): void {
    const { maxTimeMs } = this.#budget;
    if (this.#isTimed || maxTimeMs === undefined) return;
    this.#isTimed = true;
    this.#clock.after(maxTimeMs, () => {
      const expiry = limitReached(this.#name, "maxTimeMs", `The time of ${this.#name}, ${duration(maxTimeMs)}, is up.`);
      this.expiry = expiry;
      for (const stop of this.openCalls) stop(expiry);
    });
  }
}
