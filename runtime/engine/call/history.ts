// Replay by content: what earlier runs know, and which of it answers a call.
import { addUsage, NO_USAGE, type Usage } from "../../agents/usage.ts";
import type { FactOf, JournalEvent, PastCall } from "../../store/events.ts";

/** A past call, with the id that it had if the run itself made it. */
export type KnownCall = PastCall & { callId?: string };

interface Trace {
  queued: FactOf<"call_queued">;
  queuedAt: number;
  usage: Usage;
  ended?: FactOf<"call_ended">;
  endedAt?: number;
  deliveredAt?: number;
  wasSteered?: boolean;
}

const NO_ANSWER = {
  failed: "it failed before",
  skipped: "it was skipped before",
  cancelled: "it had not finished",
  budget_exhausted: "it met a budget before",
  completed: "it was steered",
};

function traceCalls(events: readonly JournalEvent[]): Trace[] {
  const traces = new Map<string, Trace>();
  events.forEach((event, at) => {
    if (event.type === "call_queued") traces.set(event.callId, { queued: event, queuedAt: at, usage: NO_USAGE });
    const trace = "callId" in event ? traces.get(event.callId) : undefined;
    if (!trace) return;
    if (event.type === "call_usage") trace.usage = addUsage(trace.usage, event.usage);
    else if (event.type === "call_steered") trace.wasSteered = true;
    else if (event.type === "call_delivered") trace.deliveredAt = at;
    else if (event.type === "call_ended" && !trace.ended) Object.assign(trace, { ended: event, endedAt: at });
  });
  return [...traces.values()].filter(({ queued }) => queued.fingerprint !== undefined);
}

/** Everything that a run's journal knows: its own calls as they were made, then the inherited ones that it never reached. */
export function knownCallsOf(events: readonly JournalEvent[]): KnownCall[] {
  const inherited = events.flatMap((event) => (event.type === "call_inherited" ? event.call : []));
  const traces = traceCalls(events);
  // What was delivered keeps its order. After it come the inherited calls, then what ended but was never delivered.
  const afterDelivered = events.length;
  const afterInherited = afterDelivered + inherited.length;
  const lastQueuedAt = new Map(traces.map(({ queued, queuedAt }) => [queued.fingerprint, queuedAt]));

  const own = traces.map(({ queued, usage, ended, endedAt, deliveredAt, wasSteered }): KnownCall => {
    const { callId, fingerprint = "" } = queued;
    const replayed = queued.replays ? inherited[queued.claims ?? -1] : undefined;
    if (replayed) return { ...replayed, callId, order: deliveredAt ?? afterDelivered + replayed.order };
    const call = { callId, fingerprint, order: deliveredAt ?? afterInherited + (endedAt ?? 0) };
    if (ended?.value && !wasSteered)
      return { ...call, answer: { value: ended.value, usage, observations: ended.observations } };
    const wasRepeated =
      ended?.failure && (lastQueuedAt.get(fingerprint) ?? 0) > (deliveredAt ?? Number.POSITIVE_INFINITY);
    return { ...call, why: NO_ANSWER[ended?.status ?? "cancelled"], wasRepeated, wasSteered };
  });

  const claimed = new Set(traces.map(({ queued }) => queued.claims));
  const unreached = inherited.filter((call, index) => !claimed.has(index) && !call.wasRepeated);
  const known = [...own, ...unreached.map((call) => ({ ...call, order: afterDelivered + call.order }))];
  for (const [order, call] of known.toSorted((a, b) => a.order - b.order).entries()) call.order = order;
  return known;
}

export type ReplayMode = "content" | "prefix";

export type Claim =
  | { index: number; order: number; answer: NonNullable<PastCall["answer"]> }
  | { index: number | undefined; why: string };

/** Hands out each past call once. */
export class History {
  readonly #calls: readonly PastCall[];
  readonly #mode: ReplayMode;
  /** For each fingerprint, the positions of its unclaimed calls, the next one last. */
  readonly #unclaimed = new Map<string, number[]>();
  #position = 0;
  #hasDiverged = false;

  constructor(calls: readonly PastCall[], mode: ReplayMode) {
    this.#calls = calls;
    this.#mode = mode;
    const answeredLater = new Set<string>();
    for (const [index, { fingerprint, wasRepeated, answer }] of [...calls.entries()].reverse()) {
      const positions = this.#unclaimed.get(fingerprint) ?? [];
      // Passed over only for a later call that has an answer.
      if (!wasRepeated || !answeredLater.has(fingerprint)) positions.push(index);
      if (answer) answeredLater.add(fingerprint);
      this.#unclaimed.set(fingerprint, positions);
    }
  }

  claim(fingerprint: string): Claim {
    const index = this.#mode === "prefix" ? this.#nextInLine(fingerprint) : this.#unclaimed.get(fingerprint)?.pop();
    const call = this.#calls[index ?? -1];
    if (index === undefined || !call) {
      return {
        index,
        why: this.#hasDiverged ? "it is at or after the first call that differs" : "it is new or has changed",
      };
    }
    return call.answer
      ? { index, order: call.order, answer: call.answer }
      : { index, why: call.why ?? "it had no answer" };
  }

  #nextInLine(fingerprint: string): number | undefined {
    const index = this.#position++;
    const call = this.#calls[index];
    this.#hasDiverged ||= call?.fingerprint !== fingerprint || call.wasSteered === true;
    return this.#hasDiverged ? undefined : index;
  }
}
