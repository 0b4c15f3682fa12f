import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type { ThinkingNeed } from "../executor.ts";
import { outputTokensIn } from "../usage.ts";

const BYTES_PER_TOKEN = 4;
const IMAGE_STAND_IN = "x".repeat(1600 * BYTES_PER_TOKEN);
const REQUEST_OVERHEAD_TOKENS = 64;
const NEVER_SENT = new Set(["usage", "details", "structuredContent", "timestamp", "diagnostics"]);

function sentPart(this: unknown, key: string, value: unknown): unknown {
  if (NEVER_SENT.has(key) && "role" in (this as object)) return undefined;
  return (value as { type?: string } | null)?.type === "image" ? IMAGE_STAND_IN : value;
}

/** By bytes, not characters, so that text in other scripts is not far underestimated. */
const estimateTokens = (content: unknown): number =>
  Math.ceil(Buffer.byteLength(JSON.stringify(content, sentPart)) / BYTES_PER_TOKEN);

export const estimateInput = (messages: readonly Message[]): number =>
  estimateTokens(messages) + REQUEST_OVERHEAD_TOKENS;

/** Of a reply with no count. One that broke off is billed for its hidden thinking too, which only its time shows. */
export function estimateOutput(reply: AssistantMessage, thinking: ThinkingNeed | undefined, elapsedMs: number): number {
  const seen = estimateTokens(reply.content);
  if (!thinking || (reply.stopReason !== "error" && reply.stopReason !== "aborted")) return seen;
  const byTime = Math.max(seen, outputTokensIn(elapsedMs));
  return thinking.isBudget ? Math.min(byTime, seen + thinking.tokens) : byTime;
}
