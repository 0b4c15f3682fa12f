import type { AssistantMessage, Message } from "@earendil-works/pi-ai";
import type { ThinkingNeed } from "../executor.ts";
import { outputTokensIn } from "../usage.ts";

const BYTES_PER_TOKEN = 4;
const IMAGE_STAND_IN = "x".repeat(1600 * BYTES_PER_TOKEN);
const REQUEST_OVERHEAD_TOKENS = 64;

/** pi's notes on a message, such as its model and usage, are not sent. On a short reply they outweigh the text. */
function sentPartOf(message: Message): object {
  if (message.role === "system") return { ...message, timestamp: undefined };
  const { role, content } = message;
  return role === "toolResult" ? { role, content, toolCallId: message.toolCallId } : { role, content };
}

const withoutImages = (_key: string, value: unknown): unknown =>
  (value as { type?: string } | null)?.type === "image" ? IMAGE_STAND_IN : value;

/** Not characters, so that text in other scripts is not far underestimated. */
const bytesIn = (content: unknown): number => Buffer.byteLength(JSON.stringify(content, withoutImages));

/** Every request has the whole conversation again, and a message that has been sent stays as it is. */
const measured = new WeakMap<Message, number>();

export function estimateInput(messages: readonly Message[]): number {
  let bytes = 0;
  for (const message of messages) {
    const size = measured.get(message) ?? bytesIn(sentPartOf(message));
    measured.set(message, size);
    bytes += size + 1;
  }
  return Math.ceil(bytes / BYTES_PER_TOKEN) + REQUEST_OVERHEAD_TOKENS;
}

/** Of a reply with no count. One that broke off is billed for its hidden thinking too, which only its time shows. */
export function estimateOutput(reply: AssistantMessage, thinking: ThinkingNeed | undefined, elapsedMs: number): number {
  const seen = Math.ceil(bytesIn(reply.content) / BYTES_PER_TOKEN);
  if (!thinking || (reply.stopReason !== "error" && reply.stopReason !== "aborted")) return seen;
  const byTime = Math.max(seen, outputTokensIn(elapsedMs));
  return thinking.isBudget ? Math.min(byTime, seen + thinking.tokens) : byTime;
}
