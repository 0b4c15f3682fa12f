// Where a model cannot be held to a limit as others can.
import type { Api, Model } from "@earendil-works/pi-ai";
import { modelName } from "../../agents/models.ts";
import { type Failure, WorkflowError } from "../../common/errors.ts";
import type { BudgetInForce } from "../../store/events.ts";
import type { CallSpec } from "../call/call-spec.ts";

/** OpenAI's Responses API raises a lower cap to this. */
const RESPONSES_MIN_CAP = 16;

export const takesCap = ({ compat }: Model<Api>): boolean =>
  (compat as { supportsMaxOutputTokens?: boolean } | undefined)?.supportsMaxOutputTokens !== false;

/** The fewest output tokens that a request can be held to. Where no cap is sent, that is what replies take. */
export function leastCapOf(model: Model<Api>, longestReply: number): number {
  return Math.max(model.api.includes("responses") ? RESPONSES_MIN_CAP : 1, takesCap(model) ? 0 : longestReply);
}

/** A cap in dollars would not limit a model with no price. `isFree` marks one for which the user has stated zero. */
export function missingPriceOf(model: Model<Api> & { isFree?: boolean }): Failure | undefined {
  const { provider, id, cost } = model;
  // A router, whose price depends on the request, is listed at a negative one.
  if (model.isFree || (Math.min(cost.input, cost.output) >= 0 && cost.input + cost.output > 0)) return undefined;
  const price = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };
  const example = JSON.stringify({ providers: { [provider]: { modelOverrides: { [id]: { cost: price } } } } });
  const message =
    `${modelName(model)} has no price, so a cap in dollars would not limit it. State its dollars for a million tokens ` +
    `in pi's models.json, with 0 if it is free, and start pi again: ${example}. Or cap tokens instead, with --max-tokens.`;
  return { kind: "invalid_call", message };
}

/** The same before a launch, for the calls that a source shows. */
export function requirePrices(calls: readonly Pick<CallSpec, "model">[], budgets: (BudgetInForce | undefined)[]): void {
  if (budgets.every((budget) => budget?.maxCostUsd === undefined)) return;
  const failure = calls.map(({ model }) => missingPriceOf(model)).find(Boolean);
  if (failure) throw new WorkflowError(failure.kind, failure.message);
}

/** The warnings for a call that has a limit in tokens or dollars. */
export const looseLimitsOf = (model: Model<Api>): string[] =>
  takesCap(model)
    ? []
    : [`${modelName(model)} takes no output cap, so few of its requests go at once, and one reply can pass a budget.`];

/** The same warnings before a launch, for the calls that its source shows. */
export function budgetWarningsOf(calls: readonly CallSpec[], budgets: (BudgetInForce | undefined)[]): string[] {
  const isSet = (limit: keyof BudgetInForce) => budgets.some((budget) => budget?.[limit] !== undefined);
  const isMetered = isSet("maxCostUsd") || isSet("maxTokens") || isSet("outputTokens");
  return calls
    .filter(({ limits }) => isMetered || limits.maxTokens !== undefined)
    .flatMap(({ model }) => looseLimitsOf(model));
}
