// One request to the provider, and the report on how it went.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, calculateCost, isContextOverflow } from "@earendil-works/pi-ai";
import { messageOf } from "../../common/errors.ts";
import { TIER_PRICE } from "../discounts.ts";
import type { EventOf, PermitCommand, RequestFault } from "../executor.ts";
import type { Usage } from "../usage.ts";
import { answeredWith, hasBatchPrice, writtenOnly } from "./batched-request.ts";
import { withCacheMarks } from "./cache-marks.ts";
import { capped, thinkingNeedOf, wasCutBy } from "./caps.ts";
import { estimateInput, estimateOutput } from "./estimate.ts";
import { faultOf } from "./faults.ts";
import { onFlex, wasFlex } from "./flex.ts";
import { turnOffAwsRetries } from "./pi-workarounds.ts";
import type { Evidence } from "./provider-error.ts";
import { mayThink, Silence, type SilenceLimits } from "./silence.ts";
import { Wiretap } from "./wiretap.ts";

export type Request = Parameters<StreamFn>;

export interface ExchangeOptions extends Pick<PermitCommand, "tier" | "batchReply"> {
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
    const stream = await send(
      model,
      context,
      tap.attach({ ...options, signal }, thinks || exchangeOptions.tier === "flex"),
    );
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
function settleFault([, context]: Request, reply: AssistantMessage, evidence: Evidence): RequestFault | undefined {
  const fault = faultOf(reply, { ...evidence, inputTokens: estimateInput(context.messages) });
  // An overflow goes to the session, which compacts. pi takes some limits on tokens per minute for one.
  const isOverflow = isContextOverflow(reply) && (fault.cause === "permanent" || fault.cause === "transient");
  if (!isOverflow || isContextOverflow({ ...reply, errorMessage: fault.message })) reply.errorMessage = fault.message;
  return isOverflow ? undefined : fault;
}

/** From the list price, as some of pi's wires have halved it already. */
function discount([model]: Request, { usage }: AssistantMessage): void {
  const cost = calculateCost(model, usage);
  for (const part of ["input", "output", "cacheRead", "cacheWrite", "total"] as const) cost[part] *= TIER_PRICE;
}

/** Never throws. It gives `batched` in place of a reply if the request is to go in a batch. */
export async function exchange(send: StreamFn, request: Request, options: ExchangeOptions) {
  const { cap, signal, tier, batchReply } = options;
  const sentAt = performance.now();
  let batched: EventOf<"batched"> | undefined;
  let sent = withCacheMarks(capped(request, cap));
  if (batchReply) sent = answeredWith(sent, batchReply);
  else if (tier === "flex") sent = onFlex(sent);
  else if (tier === "batch")
    sent = writtenOnly(sent, (written) => {
      batched = written;
    });
  const { reply, tap } = await receive(send, sent, options);
  const isDiscounted = batchReply ? hasBatchPrice(batchReply) : tier === "flex" && wasFlex(request[0], tap.tier);
  if (isDiscounted) discount(request, reply);

  const report: EventOf<"reply"> = { type: "reply", usage: usageOf(reply), wasCut: wasCutBy(cap, request, reply) };
  if (isDiscounted) report.isDiscounted = true;
  const hasFailed = reply.stopReason === "error" || reply.stopReason === "aborted";
  if (hasFailed && signal.aborted) report.fault = { cause: "stalled", message: "The provider went silent" };
  else if (hasFailed) report.fault = settleFault(request, reply, { ...tap.evidence, askedForFlex: tier === "flex" });
  const { cause, status, noFlex } = report.fault ?? {};
  const brokeOff = cause === "transient" && !status && !noFlex && tap.evidence.status === 200;
  const wasServed = !hasFailed || reply.content.length > 0 || signal.aborted || brokeOff;
  // Anthropic reports a token or two as a reply begins, and the true count only at its end.
  if (wasServed && !batchReply && tier !== "batch" && (hasFailed || report.usage.output === 0))
    report.unreportedOutput = estimateOutput(reply, thinkingNeedOf(request), performance.now() - sentAt);
  return { reply, report, batched };
}
