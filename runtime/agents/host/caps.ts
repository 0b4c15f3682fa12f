// How a permit's output cap and thinking reach the provider.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, getSupportedThinkingLevels } from "@earendil-works/pi-ai";
import { count } from "../../common/text.ts";
import type { ThinkingNeed } from "../executor.ts";

type Request = Parameters<StreamFn>;

/** pi's defaults, where the provider is given a number of tokens. Its higher levels have that of "high". */
const BUDGETS = { minimal: 1024, low: 2048, medium: 8192, high: 16_384 };
/** Where the provider is given only a level, and may think for as long as it likes. A generous guess. */
const ROOM_BY_LEVEL = { minimal: 1024, low: 4096, medium: 16_384, high: 24_576, xhigh: 32_768, max: 32_768 };
/** pi keeps this much of a cap for the answer. */
const MIN_ANSWER_TOKENS = 1024;
/** pi lowers a cap, down to 1, to keep this much of the context window free. */
const WINDOW_MARGIN_TOKENS = 4096;
/** It does so by its own estimate of the input, which may be this far above the provider's count. */
const PI_OVERESTIMATE = 1.5;

const budgetLevelOf = (level: keyof typeof ROOM_BY_LEVEL) => (level === "xhigh" || level === "max" ? "high" : level);

/** On these wires pi lowers the thinking budget to fit the cap. */
function fitsThinkingToCap([{ api, id, name, compat = {} }]: Request): boolean {
  const has = (flag: string) => Boolean((compat as Record<string, unknown>)[flag]);
  if (api === "anthropic-messages") return !has("forceAdaptiveThinking");
  if (api === "bedrock-converse-stream") return /claude/i.test(id + name);
  return has("thinkingTokenBudgetField") || has("supportsThinkingTokenBudget");
}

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
  // pi lists "off" for Gemini 2.5 Pro, which refuses it.
  const level = lowest === "off" && model.api.startsWith("google") ? next : lowest;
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
    `${count(model.contextWindow, "token")} has no more room, as pi keeps ${count(WINDOW_MARGIN_TOKENS, "token")} of it free. ` +
    "Use a larger window, or give the agent less to read."
  );
}
