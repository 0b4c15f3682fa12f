// Replay by content: what earlier runs know, and which of it answers a call.
import { eventAt, eventsOfCall } from "../../store/call-events.ts";
import type { PastCall } from "../../store/events.ts";
import type { StoredRun } from "../../store/stored-run.ts";

/** A past call, with the id that it had if the run itself made it. */
export type KnownCall = PastCall & { callId?: string };

const NO_ANSWER = {
  failed: "it failed before",
  skipped: "it was skipped before",
  cancelled: "it had not finished",
  budget_exhausted: "it met a budget before",
  completed: "it was steered",
};

/** Everything that a run's journal knows: its own calls as they were made, then the inherited ones that it never reached. */
export function knownCallsOf({ state, events }: Pick<StoredRun, "state" | "events">): KnownCall[] {
  const inherited = state.inherited.flatMap(({ position }) => eventAt(events, position, "call_inherited")?.call ?? []);
  // An invalid call has no fingerprint.
  const made = [...state.calls.values()].flatMap((call) => {
    const { queued, replayed, ended } = eventsOfCall(call, events);
    return queued?.fingerprint === undefined ? [] : { call, fingerprint: queued.fingerprint, queued, replayed, ended };
  });
  // What was delivered keeps its order. After it come the inherited calls, then what ended but was never delivered.
  const afterDelivered = state.eventCount;
  const afterInherited = afterDelivered + inherited.length;
  const lastQueued = new Map(made.map(({ call, fingerprint }) => [fingerprint, call.positions.queued]));

  const own = made.map(({ call, fingerprint, replayed, ended }): KnownCall => {
    const { callId, usage, positions } = call;
    const { delivered } = positions;
    if (replayed) return { ...replayed, callId, order: delivered ?? afterDelivered + replayed.order };
    const known = { callId, fingerprint, order: delivered ?? afterInherited + (positions.ended ?? 0) };
    if (ended?.value && !call.wasSteered)
      return { ...known, answer: { value: ended.value, usage, observations: ended.observations } };
    return {
      ...known,
      why: NO_ANSWER[ended?.status ?? "cancelled"],
      wasRepeated: ended?.failure && delivered !== undefined && (lastQueued.get(fingerprint) ?? 0) > delivered,
      wasSteered: call.wasSteered || undefined,
    };
  });

  const matched = new Set(made.map(({ queued }) => queued.claims));
  const unreached = inherited.filter((call, index) => !matched.has(index) && !call.wasRepeated);
  const known = [...own, ...unreached.map((call) => ({ ...call, order: afterDelivered + call.order }))];
  for (const [order, call] of known.toSorted((a, b) => a.order - b.order).entries()) call.order = order;
  return known;
}

export type ReplayMode = "content" | "prefix";

export type Match =
  | { index: number; order: number; answer: NonNullable<PastCall["answer"]> }
  | { index: number | undefined; why: string };

/** Hands out each past call once. */
export class History {
  readonly #calls: readonly PastCall[];
  readonly #mode: ReplayMode;
  /** For each fingerprint, the positions of its unmatched calls, the next one last. */
  readonly #unmatched = new Map<string, number[]>();
  #position = 0;
  #hasDiverged = false;

  constructor(calls: readonly PastCall[], mode: ReplayMode) {
    this.#calls = calls;
    this.#mode = mode;
    const answeredLater = new Set<string>();
    for (const [index, { fingerprint, wasRepeated, answer }] of [...calls.entries()].reverse()) {
      const positions = this.#unmatched.get(fingerprint) ?? [];
      // Passed over only for a later call that has an answer.
      if (!wasRepeated || !answeredLater.has(fingerprint)) positions.push(index);
      if (answer) answeredLater.add(fingerprint);
      this.#unmatched.set(fingerprint, positions);
    }
  }

  /** Of the forms that one call has had, the one that `match` has the earliest past call for. By default the first. */
  nextAmong<Form extends { fingerprint: string }>(first: Form, others: Form[]): Form {
    const positionOf = ({ fingerprint }: Form) => {
      if (this.#mode === "prefix") return this.#calls[this.#position]?.fingerprint === fingerprint ? 0 : 1;
      return this.#unmatched.get(fingerprint)?.at(-1) ?? this.#calls.length;
    };
    return others.reduce((next, form) => (positionOf(form) < positionOf(next) ? form : next), first);
  }

  match(fingerprint: string): Match {
    const index = this.#mode === "prefix" ? this.#nextInLine(fingerprint) : this.#unmatched.get(fingerprint)?.pop();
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
