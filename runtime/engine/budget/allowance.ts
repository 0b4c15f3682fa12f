import type { Failure } from "../../common/errors.ts";
import { count, duration } from "../../common/text.ts";
import type { Budget } from "../../script/meta.ts";
import type { Stopwatch } from "../wait/stopwatch.ts";
import type { Account } from "./account.ts";
import { accountFor, limitReached } from "./pricing.ts";

type Stop = (failure: Failure) => void;

export const accountsOf = (allowances: readonly Allowance[]): Account[] =>
  allowances.flatMap(({ account }) => account ?? []);

/** What one run, phase or child may use: tokens and dollars (in its account), calls, and time. */
export class Allowance {
  readonly account: Account | undefined;
  readonly #openCalls = new Set<Stop>();
  readonly #name: string;
  readonly #budget: Budget;
  readonly #stopwatch: Stopwatch;
  #calls = 0;
  #isTimed = false;
  /** Set once its time is up. */
  #expiry: Failure | undefined;

  constructor(name: string, budget: Budget & { outputTokens?: number | undefined }, stopwatch: Stopwatch) {
    this.#name = name;
    this.#budget = budget;
    this.#stopwatch = stopwatch;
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

  /** Until it leaves, the call is stopped when the time is up. */
  join(stop: Stop): void {
    this.#openCalls.add(stop);
    if (this.#expiry) stop(this.#expiry);
  }

  leave(stop: Stop): void {
    this.#openCalls.delete(stop);
  }

  /** Its time runs from when its first call starts. */
  startTime(): void {
    const { maxTimeMs } = this.#budget;
    if (this.#isTimed || maxTimeMs === undefined) return;
    this.#isTimed = true;
    this.#stopwatch.after(maxTimeMs, () => {
      const expiry = limitReached(this.#name, "maxTimeMs", `The time of ${this.#name}, ${duration(maxTimeMs)}, is up.`);
      this.#expiry = expiry;
      for (const stop of this.#openCalls) stop(expiry);
    });
  }
}
