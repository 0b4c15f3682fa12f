// What a provider will count, or has counted without saying so. An agent can only measure its requests in bytes.
import type { Api, Model } from "@earendil-works/pi-ai";
import { NO_USAGE, totalTokens, type Usage } from "../../agents/usage.ts";
import type { JournalEvent } from "../../store/events.ts";
import { type Amounts, amountsBy, nothing, sum } from "./amounts.ts";
import { amountsOf, listPriceOf } from "./pricing.ts";

/** Agents take four bytes for a token. Text that no provider has counted yet may have only two. */
const UNCOUNTED_RATIO = 2;
/** Prompts for one model differ a little in their bytes to a token. */
const PROMPT_SPREAD = 1.1;
/** Budgets are charged this much more than an estimate, which may be low. */
const MARGIN = 1.25;

const times = (estimate: Usage, factor: number) =>
  amountsBy((measure) => Math.ceil(amountsOf(estimate)[measure] * factor));

/** For a request that was lost before any reply had shown how the provider counts input. */
const blindSurchargeFor = (estimate: Usage): Amounts => ({ ...times(estimate, UNCOUNTED_RATIO - MARGIN), output: 0 });

export const chargeFor = (estimate: Usage, isBlind = false): Amounts =>
  sum(times(estimate, MARGIN), isBlind ? blindSurchargeFor(estimate) : nothing());

/** The surcharge for all such requests of a run's earlier launches. */
export function blindSurchargeOf(events: readonly JournalEvent[]): Amounts {
  let [surcharge, hasCounted] = [nothing(), false];
  const blind = new Set<string>();
  for (const event of events) {
    if (event.type === "run_continued") hasCounted = false;
    if (event.type === "request_sent") hasCounted ? blind.delete(event.callId) : blind.add(event.callId);
    if (event.type !== "call_usage") continue;
    const isCounted = totalTokens(event.usage) > event.usage.output;
    if (blind.delete(event.callId) && event.estimate && event.wasDiscarded && !isCounted)
      surcharge = sum(surcharge, blindSurchargeFor(event.estimate));
    hasCounted ||= isCounted;
  }
  return surcharge;
}

/** What one model's replies have shown in a run. */
export class ModelCounts {
  measured = 0;
  counted = 0;
  readsCache = false;
  writesCache = false;
}

/** For the requests of one attempt, each of which begins with the one before. `size` is the agent's own measure. */
export class Estimates {
  readonly #model: Model<Api>;
  readonly #counts: ModelCounts;
  #lastCounted: { size: number; tokens: number } | undefined;
  #lastSize = 0;

  constructor(model: Model<Api>, counts: ModelCounts) {
    this.#model = model;
    this.#counts = counts;
  }

  get isBlind(): boolean {
    return this.#counts.counted === 0;
  }

  likelyInput(size: number): number {
    const { measured, counted } = this.#counts;
    const ratio = this.#lastCounted ? this.#lastCounted.tokens / this.#lastCounted.size : counted / measured || 1;
    return Math.ceil(size * ratio);
  }

  /** What to reserve. */
  mostInput(size: number): number {
    const last = this.#lastCounted;
    if (last && size >= last.size) return last.tokens + (size - last.size) * UNCOUNTED_RATIO;
    if (this.isBlind) return size * UNCOUNTED_RATIO;
    return Math.max(size, Math.ceil(this.likelyInput(size) * PROMPT_SPREAD));
  }

  /** What a request that made so much output has cost beyond its report. */
  unreported(size: number, output: number, reported: Usage = NO_USAGE): Usage {
    const { readsCache, writesCache } = this.#counts;
    const all = totalTokens(reported) > reported.output ? 0 : this.likelyInput(size);
    const cacheRead = readsCache && size >= this.#lastSize ? Math.min(all, this.likelyInput(this.#lastSize)) : 0;
    const usage = {
      ...NO_USAGE,
      [writesCache ? "cacheWrite" : "input"]: all - cacheRead,
      cacheRead,
      output: Math.max(0, output - reported.output),
    };
    return { ...usage, costUsd: Math.max(0, listPriceOf(this.#model, usage)) };
  }

  /** For each request that the provider took. */
  note(size: number, reported: Usage): void {
    const tokens = totalTokens(reported) - reported.output;
    this.#lastSize = size;
    if (size === 0 || tokens === 0) return;
    this.#lastCounted = { size, tokens };
    const counts = this.#counts;
    counts.measured += size;
    counts.counted += tokens;
    counts.readsCache ||= reported.cacheRead + reported.cacheWrite > 0;
    counts.writesCache ||= reported.cacheWrite > 0;
  }
}
