// One request to the provider, and the report on how it went.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, isContextOverflow } from "@earendil-works/pi-ai";
import { messageOf } from "../../common/errors.ts";
import type { EventOf, RequestFault } from "../executor.ts";
import type { Usage } from "../usage.ts";
import { withCacheMarks } from "./cache-marks.ts";
import { capped, thinkingNeedOf, wasCutBy } from "./caps.ts";
import { estimateInput, estimateOutput } from "./estimate.ts";
import { faultOf } from "./faults.ts";
import { turnOffAwsRetries } from "./pi-workarounds.ts";
import { mayThink, Silence, type SilenceLimits } from "./silence.ts";
import { Wiretap } from "./wiretap.ts";

export type Request = Parameters<StreamFn>;

export interface ExchangeOptions {
  cap: number | null;
  /** Aborts when the run gives the request up. */
  signal: AbortSignal;
  silenceLimits: SilenceLimits;
  /** This process is the user's pi, whose own requests must stay as they are. */
  isRelayed?: boolean;
  /** The provider has sent something, if only a ping, or the model may be thinking. */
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

async function receive(send: StreamFn, request: Request, exchangeOptions: ExchangeOptions) {
  const { signal, silenceLimits, onSignOfLife, onContent } = exchangeOptions;
  const [model, context, options] = request;
  const thinks = mayThink(model, options);
  const silence = new Silence(thinks, silenceLimits, onSignOfLife);
  if (!exchangeOptions.isRelayed) turnOffAwsRetries(model);
  const tap = new Wiretap(model, () => silence.notePing());
  let reply: AssistantMessage;
  try {
    const stream = await send(model, context, tap.attach({ ...options, signal }, thinks));
    for await (const event of stream) {
      silence.noteProgress(event);
      if (event.type !== "start" && event.type !== "error") onContent();
    }
    reply = await stream.result();
  } catch (error) {
    reply = emptyReply(request, "error", messageOf(error));
  }
  silence.end();
  if (tap.wasTurnedDown(reply)) return receive(send, request, exchangeOptions);
  return { reply, tap };
}

/** Also gives the reply the fault's message, as pi's may be a dump of JSON, or hold a key. */
function settleFault([, context]: Request, reply: AssistantMessage, tap: Wiretap): RequestFault | undefined {
  const fault = faultOf(reply, { ...tap.evidence, inputTokens: estimateInput(context.messages) });
  // An overflow goes to the session, which compacts. pi takes some limits on tokens per minute for one.
  const isOverflow = isContextOverflow(reply) && (fault.cause === "permanent" || fault.cause === "transient");
  if (!isOverflow || isContextOverflow({ ...reply, errorMessage: fault.message })) reply.errorMessage = fault.message;
  return isOverflow ? undefined : fault;
}

/** Never throws. */
export async function exchange(send: StreamFn, request: Request, options: ExchangeOptions) {
  const { cap, signal } = options;
  const sentAt = performance.now();
  const { reply, tap } = await receive(send, withCacheMarks(capped(request, cap)), options);

  const report: EventOf<"reply"> = { type: "reply", usage: usageOf(reply), wasCut: wasCutBy(cap, request, reply) };
  const hasFailed = reply.stopReason === "error" || reply.stopReason === "aborted";
  if (hasFailed && signal.aborted) report.fault = { cause: "stalled", message: "The provider went silent" };
  else if (hasFailed) report.fault = settleFault(request, reply, tap);
  const brokeOff = tap.evidence.status === 200 && report.fault?.cause === "transient" && !report.fault.status;
  const wasServed = !hasFailed || reply.content.length > 0 || signal.aborted || brokeOff;
  // Anthropic reports a token or two as a reply begins, and the true count only at its end.
  if (wasServed && (hasFailed || report.usage.output === 0))
    report.unreportedOutput = estimateOutput(reply, thinkingNeedOf(request), performance.now() - sentAt);
  return { reply, report };
}
