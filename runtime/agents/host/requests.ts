import { once } from "node:events";
import type { StreamFn } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, createAssistantMessageEventStream } from "@earendil-works/pi-ai";
import type { AttemptEvent, EventOf, PermitCommand } from "../executor.ts";
import type { BatchedReply } from "./batched-request.ts";
import { thinkingNeedOf, withMaxThinking } from "./caps.ts";
import { estimateInput } from "./estimate.ts";
import { emptyReply, type exchange, type Request } from "./exchange.ts";
import { Omissions } from "./omissions.ts";
import type { SilenceLimits } from "./silence.ts";

type Purpose = EventOf<"request">["purpose"];

/** A reply that is over sooner than this is not worth a message of its own. */
const SLOW_REPLY_MS = 250;

export interface RequestOwner {
  silenceLimits: SilenceLimits;
  exchange: typeof exchange;
  emit(event: AttemptEvent): void;
  pulse(): void;
  /** Undefined if the request is not needed, as the agent has its answer. */
  purposeOf(request: Request): Purpose | undefined;
  /** Set if its requests may go in batches. */
  batchingOf?: ((request: Request) => EventOf<"request">["batching"]) | undefined;
  /** The reply that an earlier attempt has paid for, if it is this request's. */
  storedReplyTo(request: Request): AssistantMessage | undefined;
  /** An earlier attempt's, which has to hold for the provider's cache to hit. */
  maxThinking: number | undefined;
  /** Every reply, also those that the session never sees. A whole one has neither failed nor met the permit's cap. */
  replied(reply: AssistantMessage, about: { purpose: Purpose; isWhole: boolean; maxThinking?: number }): void;
}

/** It has nothing of the agent's conversation, so that it cannot fail for the same reason. */
const probeFor = ([model, context, options]: Request): Request => [
  model,
  { ...context, messages: [{ role: "user", content: "Say OK.", timestamp: Date.now() }] },
  options,
];

/**
 * Stands between a session and its provider. Each request waits for the run's permit, and is repeated for as long as
 * the run permits. The session sees only the last reply, whole: it has no use for deltas or for failed tries.
 */
export class Requests {
  readonly #owner: RequestOwner;
  readonly #cancelled = new AbortController();
  readonly #omissions = new Omissions();
  #onPermit: (permit?: PermitCommand) => void = () => {};
  #inFlight: AbortController | undefined;

  constructor(owner: RequestOwner) {
    this.#owner = owner;
  }

  permit(permit: PermitCommand): void {
    this.#onPermit(permit);
  }

  interrupt(): void {
    this.#inFlight?.abort();
  }

  cancel(): void {
    this.#cancelled.abort();
    this.interrupt();
    this.#onPermit();
  }

  wrap(send: StreamFn): StreamFn {
    return async (...request) => {
      const reply = await this.#obtain(send, request);
      const { stopReason } = reply;
      const stream = createAssistantMessageEventStream();
      if (stopReason === "error" || stopReason === "aborted")
        stream.push({ type: "error", reason: stopReason, error: reply });
      else stream.push({ type: "done", reason: stopReason as "stop", message: reply });
      stream.end();
      return stream;
    };
  }

  async #obtain(send: StreamFn, request: Request): Promise<AssistantMessage> {
    const owner = this.#owner;
    const stored = owner.storedReplyTo(request);
    if (stored) return stored;
    const purpose = owner.purposeOf(request);
    const inputTokens = purpose ? estimateInput(request[1].messages) : 0;
    while (purpose && !this.#cancelled.signal.aborted) {
      const permit = await new Promise<PermitCommand | undefined>((resolve) => {
        this.#onPermit = resolve;
        const batching = purpose === "compaction" ? undefined : owner.batchingOf?.(request);
        owner.emit({ type: "request", purpose, inputTokens, thinking: thinkingNeedOf(request), batching });
      });
      if (!permit || this.#cancelled.signal.aborted) break;
      const { isProbe, maxThinking = owner.maxThinking } = permit;
      const sent = isProbe
        ? withMaxThinking(probeFor(request), 0)
        : withMaxThinking(this.#omissions.applyTo(request), maxThinking);
      const { reply, report, batched } = await this.#exchange(send, sent, permit);
      if (batched) {
        owner.emit(batched);
        if (!this.#cancelled.signal.aborted) await once(this.#cancelled.signal, "abort");
        break;
      }
      if (permit.batchReply) (reply as BatchedReply).wasBatched = true;
      if (report.fault && !isProbe && !report.fault.noFlex)
        report.fault.omitted = this.#omissions.widen(request, reply, report.fault);
      const isWhole = !report.wasCut && reply.stopReason !== "error" && reply.stopReason !== "aborted";
      if (!isProbe) owner.replied(reply, { purpose, isWhole, maxThinking });
      owner.emit(report);
      if (!isProbe && !report.fault && !report.wasCut) return reply;
    }
    // pi would take an aborted summary for an empty one, and drop the turns that it stands for.
    return emptyReply(request, purpose ? "aborted" : "error", "The agent has ended");
  }

  async #exchange(send: StreamFn, request: Request, { maxOutput, maxSilenceMs, tier, batchReply }: PermitCommand) {
    const inFlight = new AbortController();
    this.#inFlight = inFlight;
    let announcement: NodeJS.Timeout | undefined;
    const exchanged = await this.#owner.exchange(send, request, {
      cap: maxOutput,
      tier,
      batchReply,
      signal: inFlight.signal,
      silenceLimits: { ...this.#owner.silenceLimits, maxSilenceMs },
      onSignOfLife: () => this.#owner.pulse(),
      onContent: () => {
        announcement ??= setTimeout(() => this.#owner.emit({ type: "activity", isReplying: true }), SLOW_REPLY_MS);
      },
    });
    clearTimeout(announcement);
    this.#inFlight = undefined;
    return exchanged;
  }
}
