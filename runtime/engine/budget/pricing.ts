// Between the world's units (tokens, dollars, a model's price list) and the ledger's whole numbers.
import type { Api, Model } from "@earendil-works/pi-ai";
import { totalTokens, type Usage } from "../../agents/usage.ts";
import type { Failure } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import type { BudgetInForce } from "../../store/events.ts";
import { Account, type Shortage } from "./account.ts";
import type { Amounts, Measure, Price } from "./amounts.ts";

const UNITS_PER_DOLLAR = 1e9;
/** Prices are in dollars for a million tokens. */
const unitsPerToken = (price: number) => Math.ceil(Math.max(0, price) * (UNITS_PER_DOLLAR / 1e6) - 1e-6);

export const LIMIT_NAMES = { output: "outputTokens", tokens: "maxTokens", cost: "maxCostUsd" } satisfies Record<
  Measure,
  string
>;

/** The owner of the outermost budget. */
export const THE_RUN = "the run";

/** Only the run's own limits can be raised from outside its script. */
export const limitReached = (owner: string, limit: string, message: string): Failure => ({
  kind: "budget_exhausted",
  message,
  limit: owner === THE_RUN ? limit : "budgets",
});

/** Undefined if the budget limits none of the ledger's measures. */
export function accountFor(name: string, { outputTokens, maxTokens, maxCostUsd }: BudgetInForce): Account | undefined {
  const cost = maxCostUsd === undefined ? undefined : Math.round(maxCostUsd * UNITS_PER_DOLLAR);
  const account = new Account(name, { output: outputTokens, tokens: maxTokens, cost });
  return account.measures.length > 0 ? account : undefined;
}

export const amountsOf = (usage: Usage): Amounts => ({
  output: usage.output,
  tokens: totalTokens(usage),
  cost: Math.round(usage.costUsd * UNITS_PER_DOLLAR),
});

/** As pi reckons it. A test holds it to that. */
export function listPriceOf({ cost }: Model<Api>, { input, output, cacheRead, cacheWrite }: Usage): number {
  const reached = (cost.tiers ?? []).filter((tier) => input + cacheRead + cacheWrite > tier.inputTokensAbove);
  const [rates = cost] = reached.sort((a, b) => b.inputTokensAbove - a.inputTokensAbove);
  return (
    (rates.input * input + rates.output * output + rates.cacheRead * cacheRead + rates.cacheWrite * cacheWrite) / 1e6
  );
}

/** Against the same input with no cache, at list prices. Below 0 if writing it cost more than reading it saved. */
export function cacheSavingOf(model: Model<Api>, usage: Usage): number {
  const input = usage.input + usage.cacheRead + usage.cacheWrite;
  return listPriceOf(model, { ...usage, input, cacheRead: 0, cacheWrite: 0 }) - listPriceOf(model, usage);
}

/** At the dearest rates that could apply: any input may be written to the cache, and may reach a higher tier. */
export function priceRequest({ cost }: Model<Api>, inputTokens: number, share = 1): Price {
  const rates = [cost, ...(cost.tiers ?? []).filter((tier) => inputTokens * 1.25 > tier.inputTokensAbove)];
  const input = unitsPerToken(share * Math.max(...rates.flatMap((rate) => [rate.input, rate.cacheWrite])));
  const output = unitsPerToken(share * Math.max(...rates.map((rate) => rate.output)));
  return {
    input: { output: 0, tokens: inputTokens, cost: inputTokens * input },
    perOutputToken: { output: 1, tokens: 1, cost: output },
  };
}

export function describeAmount(measure: Measure, amount: number): string {
  if (measure === "cost") return `$${(amount / UNITS_PER_DOLLAR).toFixed(9).replace(/0{1,7}$/, "")}`;
  return count(amount, measure === "output" ? "output token" : "token");
}

export function shortageFailure({ account, measure }: Shortage): Failure {
  const limit = describeAmount(measure, account.limits[measure] ?? 0);
  return limitReached(
    account.name,
    LIMIT_NAMES[measure],
    `The budget of ${account.name}, ${limit}, does not cover another request.`,
  );
}
