// Replay by content: what earlier launches know, and which of it answers a call.

import { addUsage, NO_USAGE, type Usage } from "../../agents/usage.ts";
import type { ErrorKind, Failure } from "../../common/errors.ts";
import { eventAt, eventsOfCall, spentOn } from "../../store/call-events.ts";
import { changeIdOf } from "../../store/changes.ts";
import { startOf } from "../../store/conversations.ts";
import type { FactOf, FollowUp, PastCall } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import { NO_STORED_ANSWER } from "../../store/outcome.ts";
import type { CallState } from "../../store/state.ts";
import type { StoredRun } from "../../store/stored-run.ts";

/** What a launch that goes on as if the run had never stopped adds to a call. A plain resume does not have it. */
export interface Carried {
  /** It stays failed or skipped. */
  failed?: FactOf<"call_ended"> & { failure: Failure; usage: Usage };
  /** A person's messages that its conversation does not hold yet. */
  steering?: string[];
}

export interface KnownCall extends PastCall {
  /** If the run itself made it. */
  callId?: string | undefined;
  /** Its place among the run's inherited calls, if one of those stands for it. */
  claims?: number | undefined;
  /** Its cost is part of the run's own bill. */
  isPaidByRun?: boolean;
  /** A person has just answered, retried or followed it up. */
  isAmended?: boolean;
  carried?: Carried | undefined;
}

/** What a journal stores of it. */
export const pastCallOf = ({ callId, claims, isPaidByRun, isAmended, carried, ...call }: KnownCall): PastCall => call;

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

/** What says that the model was not good enough. */
export const ESCALATES: ErrorKind[] = ["schema", "gate"];

/** What ends a command in the middle of its work, with no result for the script to judge. */
const CUTS_OFF: ErrorKind[] = ["cancelled", "interrupted", "host_lost", "cluster"];

/** A killed launch could not say how far its attempts had got, so their files do. */
export function latestConversationOf(call: CallState, folder: RunFolder): string | undefined {
  const names = Array.from({ length: call.attempts }, (_, index) => folder.conversationName(call, index + 1));
  return names.slice(call.escalation?.afterAttempts).findLast((name) => startOf(folder, name));
}

type Journal = Pick<StoredRun, "state" | "events" | "folder">;

/** What became of a call that ran in `made`'s launch, or was to. */
function outcomeOfCall(made: CallState, { events, folder }: Journal, keepsSteered: boolean) {
  const { queued, continued, ended } = eventsOfCall(made, events);
  const { escalation } = made;
  const { followUp } = continued ?? {};
  const unfinished = escalation?.afterAttempts ? undefined : continued?.unfinished;
  if (ended?.value && (keepsSteered || !made.wasSteered)) {
    const { value, observations, conversation } = ended;
    return { followUp, answer: { value, usage: spentOn(continued, made.usage), observations, conversation } };
  }
  const mayGoOn = !ended || (ended.failure && INTERRUPTIONS.includes(ended.failure.kind) && !ended.isDeadEnd);
  const conversation = mayGoOn && !made.kind && (latestConversationOf(made, folder) ?? unfinished?.conversation);
  const usage = addUsage(unfinished?.usage ?? NO_USAGE, made.keptUsage ?? NO_USAGE);
  const wasCutOff = made.kind === "exec" && (!ended?.failure || CUTS_OFF.includes(ended.failure.kind));
  return {
    followUp,
    cutOff: made.attempts === 0 ? queued?.cutOff : wasCutOff ? folder.qualified(made) : undefined,
    unfinished: conversation ? { conversation, usage } : undefined,
    escalates: (escalation ? mayGoOn : ended?.failure && ESCALATES.includes(ended.failure.kind)) || undefined,
    why: NO_ANSWER[ended?.status ?? "cancelled"],
    wasSteered: made.wasSteered || undefined,
  };
}

/** What the script heard keeps its order, the latest launch's first. Then comes what was inherited, then the rest. */
function inOrderOfDelivery(known: KnownCall[], { state }: Journal): KnownCall[] {
  const rankOf = ({ callId = "", order }: KnownCall): [number, number] => {
    const call = state.calls.get(callId) ?? state.earlier.get(callId);
    if (call?.delivered) return [-call.delivered.launch, call.delivered.position];
    return call && (call.origin ?? call).positions.replayed === undefined ? [1, call.positions.ended ?? 0] : [0, order];
  };
  const ranked = known.map((call) => ({ call, rank: rankOf(call) }));
  ranked.sort((a, b) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1]);
  for (const [order, { call }] of ranked.entries()) call.order = order;
  return known;
}

/** All that a run's journal knows: the latest launch's calls as they were made, then those that it never reached. */
export function knownCallsOf(run: Journal, { keepsSteered = false } = {}): KnownCall[] {
  const { state, events } = run;
  const inheritedAt = (index = -1) => eventAt(events, state.inherited[index]?.position, "call_inherited")?.call;
  // An invalid call has no fingerprint.
  const valid = [...state.calls.values(), ...state.earlier.values()].flatMap((call) => {
    const { queued, replayed } = eventsOfCall(call, events);
    const fingerprint = queued?.fingerprint;
    return fingerprint === undefined ? [] : { call, made: call.origin ?? call, fingerprint, replayed };
  });
  const lastQueued = new Map<string, number>();
  for (const { made, fingerprint } of valid)
    lastQueued.set(fingerprint, Math.max(made.positions.queued, lastQueued.get(fingerprint) ?? 0));

  const own = valid.map(({ call, made, fingerprint, replayed }): KnownCall => {
    const { callId, kind, model, amendment } = call;
    const amended = inheritedAt(amendment);
    if (amended) return { ...amended, callId, claims: amendment, isPaidByRun: true };
    if (replayed) return { model, ...replayed, callId };
    // A steered answer that one launch has kept stays for good.
    const outcome = outcomeOfCall(made, run, keepsSteered || call.origin !== undefined);
    const change = state.changes.byId.get(changeIdOf(callId)) ?? state.changes.earlier.get(changeIdOf(callId));
    const failedAt = made.failure && made.positions.delivered;
    return {
      ...{ callId, kind, model, fingerprint, order: 0, isPaidByRun: true },
      ...outcome,
      change: outcome.answer && change && { from: change.from, to: change.to },
      wasRepeated: (failedAt !== undefined && (lastQueued.get(fingerprint) ?? 0) > failedAt) || undefined,
    };
  });
  const untaken = state.inherited.flatMap(({ isTaken }, claims): KnownCall[] => {
    const call = !isTaken && inheritedAt(claims);
    return call ? [{ ...call, claims }] : [];
  });
  const isWanted = ({ wasRepeated, callId = "" }: KnownCall) => !wasRepeated || state.calls.has(callId);
  return inOrderOfDelivery([...own, ...untaken].filter(isWanted), run);
}

export type ReplayMode = "content" | "prefix";

export type Match =
  | { known: KnownCall; answer: NonNullable<PastCall["answer"]> }
  | ({ known: KnownCall | undefined; why: string } & Pick<KnownCall, "unfinished" | "followUp" | "carried">);

/** It is the same call, but takes nothing over. */
export const runsAgain = ({ known }: Match, why: string): Match => ({ known, why });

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
        known: undefined,
        why: this.#hasDiverged ? "it is at or after the first call that differs" : NO_STORED_ANSWER,
      };
    }
    this.unsent.delete(index);
    const { answer, why = "it had no answer", unfinished, followUp, carried } = call;
    return answer ? { known: call, answer } : { known: call, why, unfinished, followUp, carried };
  }

  #nextInLine(fingerprint: string): number | undefined {
    const index = this.#position++;
    const call = this.#calls[index];
    this.#hasDiverged ||= call?.fingerprint !== fingerprint || call.wasSteered === true;
    return this.#hasDiverged ? undefined : index;
  }
}
