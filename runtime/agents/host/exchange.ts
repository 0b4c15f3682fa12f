// One request to the provider, and the report on how it went.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, isContextOverflow, type ProviderResponse } from "@earendil-works/pi-ai";
import { messageOf } from "../../common/errors.ts";
import type { EventOf } from "../executor.ts";
import type { Usage } from "../usage.ts";
import { capped, wasCutBy } from "./caps.ts";
import { estimateTokens } from "./estimate.ts";
import { faultOf } from "./faults.ts";

export type Request = Parameters<StreamFn>;

export interface ExchangeOptions {
  cap: number | null;
  /** Aborts when the run gives the request up. */
  signal: AbortSignal;
  /** The provider has sent something, if only a ping. */
  onSignOfLife(): void;
  /** The model has produced something. */
  onContent(): void;
}

export function emptyReply([model]: Request, stopReason: "aborted" | "error", errorMessage: string): AssistantMessage {
  const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
  const usage = { ...none, totalTokens: 0, cost: { ...none, total: 0 } };
  const origin = { api: model.api, provider: model.provider, model: model.id };
  return { role: "assistant", content: [], ...origin, usage, stopReason, errorMessage, timestamp: Date.now() };
}

const amount = (value: number | undefined) => (value && value > 0 && Number.isFinite(value) ? value : 0);

const usageOf = ({ usage }: AssistantMessage): Usage => ({
  input: amount(usage.input),
  output: amount(usage.output),
  cacheRead: amount(usage.cacheRead),
  cacheWrite: amount(usage.cacheWrite),
  costUsd: amount(usage.cost?.total),
});

/** Never throws. */
export async function exchange(
  send: StreamFn,
  request: Request,
  { cap, signal, onSignOfLife, onContent }: ExchangeOptions,
) {
  const [model, context, options] = capped(request, cap);
  let response: ProviderResponse | undefined;
  const onResponse = (received: ProviderResponse) => {
    response = received;
  };
  let reply: AssistantMessage;
  try {
    const stream = await send(model, context, { ...options, signal, maxRetries: 0, onResponse });
    for await (const { type } of stream) {
      onSignOfLife();
      if (type !== "start" && type !== "error") onContent();
    }
    reply = await stream.result();
  } catch (error) {
    reply = emptyReply(request, "error", messageOf(error));
  }

  const report: EventOf<"reply"> = { type: "reply", usage: usageOf(reply), wasCut: wasCutBy(cap, request, reply) };
  const hasFailed = reply.stopReason === "error" || reply.stopReason === "aborted";
  if (hasFailed && signal.aborted) report.fault = { cause: "stalled", message: "The provider went silent" };
  // An overflow goes to the session, which compacts.
  else if (hasFailed && !isContextOverflow(reply)) report.fault = faultOf(reply, response);
  const wasServed = !hasFailed || reply.content.length > 0 || signal.aborted;
  // Anthropic reports a token or two as a reply begins, and the true count only at its end.
  if (wasServed && (hasFailed || report.usage.output === 0)) report.unreportedOutput = estimateTokens(reply.content);
  return { reply, report };
}
