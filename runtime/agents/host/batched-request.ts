// A request that goes in a message batch passes pi's wire twice: to be written, and later to have its reply read.
// Both times the wire's `fetch` is ours, so nothing is sent.

import type { Anthropic } from "@anthropic-ai/sdk";
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type Api, type AssistantMessage, calculateCost, type Model } from "@earendil-works/pi-ai";
import { hashJson } from "../../common/hash.ts";
import { TIER_PRICE } from "../discounts.ts";
import type { AttemptSpec, EventOf } from "../executor.ts";
import type { Usage } from "../usage.ts";
import { estimateInput } from "./estimate.ts";

type Request = Parameters<StreamFn>;
type Message = Anthropic.Beta.BetaMessage;
export type BatchedReply = AssistantMessage & { wasBatched?: boolean };

const DIGEST_LENGTH = 24;

/** The same for the same request in a later attempt. pi's system message names the worktree, so the spec stands for it. */
export function digestOf([, { messages }]: Request, spec: AttemptSpec): string {
  const { systemPrompt, contextFiles, model, thinking, tools, schema, cwd } = spec;
  const said = messages.flatMap(({ role, content }) => (role === "system" ? [] : [[role, content]]));
  const context = contextFiles.map(({ content }) => content);
  return hashJson([systemPrompt, context, model, thinking, tools, schema, cwd, said]).slice(0, DIGEST_LENGTH);
}

/** What the request before it has left in the provider's cache, and what it adds. */
export function sizesOf([, { messages }]: Request) {
  const at = messages.findLastIndex(({ role }) => role === "assistant");
  const last = messages[at];
  const { input = 0, cacheRead = 0, cacheWrite = 0 } = last?.role === "assistant" ? last.usage : {};
  return { cachedTokens: input + cacheRead + cacheWrite, newTokens: estimateInput(messages.slice(Math.max(0, at))) };
}

/** A batch takes neither threads nor fallback models. */
function withFetch([model, context, options]: Request, fetch: typeof globalThis.fetch): Request {
  const compat = { ...model.compat, supportsMessageThreads: false, allowedFallbackModels: undefined };
  return [{ ...model, compat } as Model<Api>, context, { ...options, fetch }];
}

/** The request then fails, and `onWritten` has been given it. */
export const writtenOnly = (request: Request, onWritten: (written: EventOf<"batched">) => void): Request =>
  withFetch(request, async (_url, init) => {
    const { stream: _stream, ...params } = JSON.parse(String(init?.body));
    const betas = new Headers(init?.headers).get("anthropic-beta")?.split(/, */) ?? [];
    onWritten({ type: "batched", params, betas });
    throw new Error("The request goes in a batch.");
  });

function eventsOf({ content, stop_reason, stop_details, ...message }: Message): Record<string, unknown>[] {
  const blocks = content.flatMap((block, index) => {
    const delta = block.type === "tool_use" && { type: "input_json_delta", partial_json: JSON.stringify(block.input) };
    return [
      { type: "content_block_start", index, content_block: block },
      ...(delta ? [{ type: "content_block_delta", index, delta }] : []),
      { type: "content_block_stop", index },
    ];
  });
  return [
    { type: "message_start", message: { ...message, content: [] } },
    ...blocks,
    { type: "message_delta", delta: { stop_reason, stop_details }, usage: message.usage },
    { type: "message_stop" },
  ];
}

export const answeredWith = (request: Request, message: unknown): Request =>
  withFetch(request, async () => {
    const frames = eventsOf(message as Message).map(
      (event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`,
    );
    return new Response(frames.join(""), { headers: { "content-type": "text/event-stream" } });
  });

/** A proxy may serve a batch as single requests, and its replies then say so. */
export const hasBatchPrice = (message: unknown): boolean =>
  ((message as Message).usage?.service_tier ?? "batch") === "batch";

/** As pi's wire will count it. */
export function usageOfBatched(model: Model<Api>, message: Message): Usage {
  const { usage } = message;
  const tokens = {
    input: usage.input_tokens || 0,
    output: usage.output_tokens || 0,
    cacheRead: usage.cache_read_input_tokens || 0,
    cacheWrite: usage.cache_creation_input_tokens || 0,
  };
  const cacheWrite1h = usage.cache_creation?.ephemeral_1h_input_tokens || 0;
  const { total } = calculateCost(model, { ...tokens, cacheWrite1h, totalTokens: 0, cost: { ...tokens, total: 0 } });
  return { ...tokens, costUsd: total * (hasBatchPrice(message) ? TIER_PRICE : 1) };
}
