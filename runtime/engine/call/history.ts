// Replay by content: what earlier runs know, and which of it answers a call.

import type { AttemptEnd } from "../../agents/executor.ts";
import { addUsage, NO_USAGE, type Usage } from "../../agents/usage.ts";
import type { ErrorKind, Failure } from "../../common/errors.ts";
import { eventAt, eventsOfCall, spentOn } from "../../store/call-events.ts";
import { startOf } from "../../store/conversations.ts";
import type { FollowUp, PastCall } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { CallState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";

/** What launch/carry-over.ts adds to a call. It is never stored, so a plain resume does not have it. */
export interface Carried {
  /** It stays failed or skipped. */
  failed?: Pick<AttemptEnd, "partial" | "lastValue" | "validationErrors"> & {
    failure: Failure;
    order: number;
    usage: Usage;
  };
  /** A person's messages that its conversation does not hold yet. */
  steering?: string[];
}

/** A past call, with the id that it had if the run itself made it. */
export type KnownCall = PastCall & { callId?: string; carried?: Carried };

const NO_ANSWER = {
  failed: "it failed before",
  skipped: "it was skipped before",
  cancelled: "it had not finished",
  budget_exhausted: "it met a budget before",
  completed: "it was steered",
  waiting: "it had no answer",
};

/** What stops a call through no fault of its own. After anything else, the same conversation would end the same way. */
export const INTERRUPTIONS: ErrorKind[] = [
  "cancelled",
  "interrupted",
  "budget_exhausted",
  "provider",
  "auth",
  "quota",
  "stalled",
  "host_lost",
  "cluster",
  "storage",
  "workspace",
];

/** A killed run could not say how far its attempts had got, so their files do. */
export function latestConversationOf({ callId, attempts }: CallState, folder: RunFolder): string | undefined {
  const names = Array.from({ length: attempts }, (_, index) => folder.conversationName(callId, index + 1));
  return names.findLast((name) => startOf(folder, name));
}

/** Everything that a run's journal knows: its own calls as they were made, then the inherited ones that it never reached. */
export function knownCallsOf(
  { state, events, folder }: Pick<StoredRun, "state" | "events" | "folder">,
  { keepsSteered = false } = {},
): KnownCall[] {
  const inherited = state.inherited.flatMap(({ position }) => eventAt(events, position, "call_inherited")?.call ?? []);
  // An invalid call has no fingerprint.
  const made = [...state.calls.values()].flatMap((call) => {
    const { queued, ...later } = eventsOfCall(call, events);
    return queued?.fingerprint === undefined ? [] : { call, fingerprint: queued.fingerprint, queued, ...later };
  });
  // What was delivered keeps its order. After it come the inherited calls, then what ended but was never delivered.
  const afterDelivered = state.eventCount;
  const afterInherited = afterDelivered + inherited.length;
  const lastQueued = new Map(made.map(({ call, fingerprint }) => [fingerprint, call.positions.queued]));

  const own = made.map(({ call, fingerprint, replayed, continued, ended }): KnownCall => {
    const { callId, kind, positions } = call;
    const { delivered } = positions;
    if (replayed) return { ...replayed, callId, order: delivered ?? afterDelivered + replayed.order };
    const order = delivered ?? afterInherited + (positions.ended ?? 0);
    const known = { callId, kind, fingerprint, order, followUp: continued?.followUp };
    if (ended?.value && (keepsSteered || !call.wasSteered)) {
      const { value, observations, conversation } = ended;
      return { ...known, answer: { value, usage: spentOn(continued, call.usage), observations, conversation } };
    }
    const mayGoOn = !ended || (ended.failure && INTERRUPTIONS.includes(ended.failure.kind) && !ended.isDeadEnd);
    const conversation =
      mayGoOn && !kind && (latestConversationOf(call, folder) ?? continued?.unfinished?.conversation);
    const usage = addUsage(continued?.unfinished?.usage ?? NO_USAGE, call.keptUsage ?? NO_USAGE);
    return {
      ...known,
      unfinished: conversation ? { conversation, usage } : undefined,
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
  | ({ index: number | undefined; why: string } & Pick<KnownCall, "unfinished" | "followUp" | "carried">);

/** Hands out each past call once. */
export class History {
  readonly #calls: readonly KnownCall[];
  readonly #mode: ReplayMode;
  /** For each fingerprint, the positions of its unmatched calls, the next one last. */
  readonly #unmatched = new Map<string, number[]>();
  /** The follow-ups that no call has matched, by position. */
  readonly unsent = new Map<number, FollowUp>();
  #position = 0;
  #hasDiverged = false;

  constructor(calls: readonly KnownCall[], mode: ReplayMode) {
    this.#calls = calls;
    this.#mode = mode;
    const answeredLater = new Set<string>();
    for (const [index, { fingerprint, wasRepeated, answer, unfinished, followUp, carried }] of [
      ...calls.entries(),
    ].reverse()) {
      const positions = this.#unmatched.get(fingerprint) ?? [];
      // Passed over only for a later call that has an answer, or is on the way to one.
      if (!wasRepeated || carried?.failed || !answeredLater.has(fingerprint)) positions.push(index);
      if (followUp && !answer) this.unsent.set(index, followUp);
      if (answer || unfinished || followUp) answeredLater.add(fingerprint);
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
    this.unsent.delete(index);
    const { order, answer, why = "it had no answer", unfinished, followUp, carried } = call;
    return answer ? { index, order, answer } : { index, why, unfinished, followUp, carried };
  }

  #nextInLine(fingerprint: string): number | undefined {
    const index = this.#position++;
    const call = this.#calls[index];
    this.#hasDiverged ||= call?.fingerprint !== fingerprint || call.wasSteered === true;
    return this.#hasDiverged ? undefined : index;
  }
}
