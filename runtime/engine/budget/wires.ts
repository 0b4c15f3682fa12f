// Where a model cannot be held to a limit as others can.
import type { Api, Model } from "@earendil-works/pi-ai";
import { modelName } from "../../agents/models.ts";
import type { BudgetInForce } from "../../store/events.ts";
import type { CallSpec } from "../call/call-spec.ts";

/** OpenAI's Responses API raises a lower cap to this. */
const RESPONSES_MIN_CAP = 16;

const takesCap = ({ compat }: Model<Api>): boolean =>
  (compat as { supportsMaxOutputTokens?: boolean } | undefined)?.supportsMaxOutputTokens !== false;

/** The fewest output tokens that a request can be held to. Where no cap is sent, that is what replies take. */
export function leastCapOf(model: Model<Api>, longestReply: number): number {
  return Math.max(model.api.includes("responses") ? RESPONSES_MIN_CAP : 1, takesCap(model) ? 0 : longestReply);
}

/** The warnings for a call that has a limit in tokens or dollars. */
export function looseLimitsOf(model: Model<Api>, capsDollars: boolean): string[] {
  const name = modelName(model);
  const isFree = !(model.cost.input > 0 || model.cost.output > 0);
  return [
    ...(capsDollars && isFree ? [`${name} has no price, so a dollar cap does not limit it.`] : []),
    ...(takesCap(model) ? [] : [`${name} takes no output cap, so its replies in flight can pass a budget.`]),
  ];
}

/** The same warnings before a launch, for the calls that its source shows. */
export function budgetWarningsOf(calls: readonly CallSpec[], budgets: (BudgetInForce | undefined)[]): string[] {
  const isSet = (limit: keyof BudgetInForce) => budgets.some((budget) => budget?.[limit] !== undefined);
  const isMetered = isSet("maxCostUsd") || isSet("maxTokens") || isSet("outputTokens");
  return calls
    .filter(({ limits }) => isMetered || limits.maxTokens !== undefined)
    .flatMap(({ model }) => looseLimitsOf(model, isSet("maxCostUsd")));
}
