import type { StreamFn } from "@earendil-works/pi-agent-core";
import {
  type AssistantMessage,
  createAssistantMessageEventStream,
  isContextOverflow,
  type ProviderResponse,
} from "@earendil-works/pi-ai";
import { messageOf } from "../../common/errors.ts";
import type { AttemptEvent, EventOf } from "../executor.ts";
import type { Usage } from "../usage.ts";
import { type CacheTurn, cacheTurnFor } from "./cache-gate.ts";
import { estimateInput, estimateTokens } from "./estimate.ts";
import { faultOf } from "./faults.ts";

type Request = Parameters<StreamFn>;
type Purpose = EventOf<"request">["purpose"];

/** Below this, a thinking budget leaves no room for an answer, and some providers refuse it. */
const MIN_THINKING_CAP = 2048;

export interface RequestOwner {
  isMetered: boolean;
  emit(event: AttemptEvent): void;
  pulse(): void;
  /** Undefined if the request is not needed, as the agent has its answer. */
  purposeOf(request: Request): Purpose | undefined;
  /** Every reply, also those that the session never sees. */
  replied(reply: AssistantMessage, purpose: Purpose): void;
}

export const textOf = (reply: AssistantMessage): string =>
  reply.content.map((part) => (part.type === "text" ? part.text : "")).join("");

function emptyReply([model]: Request, stopReason: "aborted" | "error", errorMessage: string): AssistantMessage {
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

/** The cap goes on the model: providers add their thinking budget to `options.maxTokens`. */
function capped([model, context, options]: Request, cap: number | null): Request {
  if (cap === null) return [model, context, options];
  const maxTokens = options?.maxTokens && Math.min(options.maxTokens, cap);
  const reasoning = cap < MIN_THINKING_CAP ? undefined : options?.reasoning;
  return [{ ...model, maxTokens: cap }, context, { ...options, maxTokens, reasoning }];
}

/** Not if the model's limit, a full context or the request's own limit ended it: a higher cap would not help. */
function wasCutBy(cap: number | null, [model, , options]: Request, { stopReason, usage }: AssistantMessage): boolean {
  if (stopReason !== "length" || cap === null || cap >= model.maxTokens) return false;
  if (usage.output > 0 && usage.output < cap / 2) return false;
  const own = options?.maxTokens ?? Number.POSITIVE_INFINITY;
  return cap < own || usage.output > own;
}

/**
 * Stands between a session and its provider. Each request waits for the run's permit, and is repeated for as long as
 * the run permits. The session sees only the last reply, whole: it has no use for deltas or for failed tries.
 */
export class Requests {
  readonly #owner: RequestOwner;
  readonly #cancelled = new AbortController();
  #onPermit: (cap: number | null) => void = () => {};
  #cacheTurn: CacheTurn | undefined;
  #inFlight: AbortController | undefined;

  constructor(owner: RequestOwner) {
    this.#owner = owner;
  }

  permit(cap: number | null): void {
    this.#onPermit(cap);
  }

  interrupt(): void {
    this.#inFlight?.abort();
  }

  cancel(): void {
    this.#cancelled.abort();
    this.interrupt();
    this.#onPermit(null);
  }

  wrap(send: StreamFn): StreamFn {
    return async (...request) => {
      const reply = await this.#obtain(send, request).finally(() => this.#cacheTurn?.begin());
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
    const purpose = owner.purposeOf(request);
    const inputTokens = purpose && owner.isMetered ? estimateInput(request[1].messages) : 0;
    this.#cacheTurn = purpose && cacheTurnFor(request[0], request[1].messages);
    if (this.#cacheTurn?.wait && !this.#cancelled.signal.aborted) {
      const { wait } = this.#cacheTurn;
      await new Promise((go) => {
        this.#onPermit = go;
        void wait.then(go);
      });
    }
    while (purpose && !this.#cancelled.signal.aborted) {
      const cap = await new Promise<number | null>((resolve) => {
        this.#onPermit = resolve;
        owner.emit({ type: "request", purpose, inputTokens });
      });
      if (this.#cancelled.signal.aborted) break;
      const { reply, report } = await this.#exchange(send, request, cap);
      owner.replied(reply, purpose);
      owner.emit(report);
      if (!report.fault && !report.wasCut) return reply;
    }
    return emptyReply(request, "aborted", "The agent has ended");
  }

  async #exchange(send: StreamFn, request: Request, cap: number | null) {
    const [model, context, options] = capped(request, cap);
    const inFlight = new AbortController();
    this.#inFlight = inFlight;
    let response: ProviderResponse | undefined;
    const onResponse = (received: ProviderResponse) => {
      response = received;
    };
    let reply: AssistantMessage;
    try {
      const stream = await send(model, context, { ...options, signal: inFlight.signal, maxRetries: 0, onResponse });
      for await (const _event of stream) {
        this.#cacheTurn?.begin();
        this.#owner.pulse();
      }
      reply = await stream.result();
    } catch (error) {
      reply = emptyReply(request, "error", messageOf(error));
    }
    this.#inFlight = undefined;

    const report: EventOf<"reply"> = { type: "reply", usage: usageOf(reply), wasCut: wasCutBy(cap, request, reply) };
    const hasFailed = reply.stopReason === "error" || reply.stopReason === "aborted";
    if (hasFailed && inFlight.signal.aborted) report.fault = { cause: "stalled", message: "The provider went silent" };
    // An overflow goes to the session, which compacts.
    else if (hasFailed && !isContextOverflow(reply)) report.fault = faultOf(reply, response);
    const wasServed = !hasFailed || reply.content.length > 0 || inFlight.signal.aborted;
    // Anthropic reports a token or two as a reply begins, and the true count only at its end.
    if (wasServed && (hasFailed || report.usage.output === 0)) report.unreportedOutput = estimateTokens(reply.content);
    return { reply, report };
  }
}
