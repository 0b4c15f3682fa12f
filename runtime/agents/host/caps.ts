// How a permit's output cap reaches the provider.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import type { AssistantMessage } from "@earendil-works/pi-ai";

type Request = Parameters<StreamFn>;

/** Below this, a thinking budget leaves no room for an answer, and some providers refuse it. */
const MIN_THINKING_CAP = 2048;

/** The cap goes on the model: providers add their thinking budget to `options.maxTokens`. */
export function capped([model, context, options]: Request, cap: number | null): Request {
  if (cap === null) return [model, context, options];
  const maxTokens = options?.maxTokens && Math.min(options.maxTokens, cap);
  const reasoning = cap < MIN_THINKING_CAP ? undefined : options?.reasoning;
  return [{ ...model, maxTokens: cap }, context, { ...options, maxTokens, reasoning }];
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
