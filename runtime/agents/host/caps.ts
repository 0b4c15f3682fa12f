// How a permit's output cap and thinking reach the provider.

import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, getSupportedThinkingLevels } from "@earendil-works/pi-ai";
import { count } from "../../common/text.ts";
import type { ThinkingNeed } from "../executor.ts";
import {
  BUDGETS,
  fitsThinkingToCap,
  MIN_ANSWER_TOKENS,
  mayRefuseThinkingOff,
  PI_OVERESTIMATE,
  WINDOW_MARGIN_TOKENS,
} from "./pi-workarounds.ts";

type Request = Parameters<StreamFn>;

/** Where the provider is given only a level, and may think for as long as it likes. A generous guess. */
const ROOM_BY_LEVEL = { minimal: 1024, low: 4096, medium: 16_384, high: 24_576, xhigh: 32_768, max: 32_768 };

const budgetLevelOf = (level: keyof typeof ROOM_BY_LEVEL) => (level === "xhigh" || level === "max" ? "high" : level);

/** Undefined if the request does not think. */
export function thinkingNeedOf(request: Request): ThinkingNeed | undefined {
  const [model, , options] = request;
  if (!model.reasoning || !options?.reasoning) return undefined;
  const isBudget = fitsThinkingToCap(request);
  const level = budgetLevelOf(options.reasoning);
  const tokens = options.thinkingBudgets?.[level] ?? (isBudget ? BUDGETS[level] : ROOM_BY_LEVEL[options.reasoning]);
  return { isBudget, tokens: Math.max(0, Math.floor(Math.min(tokens, model.maxTokens - MIN_ANSWER_TOKENS))) };
}

/** A model that cannot stop thinking takes "off" for its default, which may be more than was asked. */
function leastThinkingOf([model]: Request) {
  const [lowest, next] = getSupportedThinkingLevels(model);
  const level = lowest === "off" && mayRefuseThinkingOff(model) ? next : lowest;
  return level === "off" ? undefined : level;
}

/** With 0 tokens, it thinks as little as its model can. */
export function withMaxThinking(request: Request, tokens: number | undefined): Request {
  const [model, context, options] = request;
  if (tokens === undefined || !options?.reasoning) return request;
  if (tokens === 0) return [model, context, { ...options, reasoning: leastThinkingOf(request) }];
  const thinkingBudgets = { ...options.thinkingBudgets, [budgetLevelOf(options.reasoning)]: tokens };
  return [model, context, { ...options, thinkingBudgets }];
}

/** The cap goes on the model: providers add their thinking budget to `options.maxTokens`. */
export function capped([model, context, options]: Request, cap: number | null): Request {
  if (cap === null) return [model, context, options];
  const maxTokens = options?.maxTokens && Math.min(options.maxTokens, cap);
  return [{ ...model, maxTokens: cap }, context, { ...options, maxTokens }];
}

/** Not if the model's limit, a full context or the request's own limit ended it: a higher cap would not help. */
export function wasCutBy(
  cap: number | null,
  [model, , options]: Request,
  { stopReason, usage }: AssistantMessage,
): boolean {
  if (stopReason !== "length" || cap === null || cap >= model.maxTokens) return false;
  if (usage.output > 0 && usage.output < cap / 2) return false;
  const own = options?.maxTokens ?? Number.POSITIVE_INFINITY;
  return cap < own || usage.output > own;
}

/** Why a reply that no budget cut ended early. With a local model's small window, asking for less would not help. */
export function describeCut({ usage }: AssistantMessage, model: Request[0] | undefined): string {
  const filled = usage.totalTokens * PI_OVERESTIMATE + WINDOW_MARGIN_TOKENS;
  if (!model || usage.output >= model.maxTokens || filled < model.contextWindow)
    return "The answer was cut off at the model's output limit. Ask for less in one call.";
  return (
    `The answer was cut off after ${count(usage.output, "token")}: the model's context window of ` +
    `${count(model.contextWindow, "token")} has no more room. Use a larger window, or give the agent less to read.`
  );
}
