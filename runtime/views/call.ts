import { eventsOfCall } from "../store/call-events.ts";
import { type CallState, findCall, isOpen, triesOf } from "../store/state.ts";
import type { StoredRun } from "../store/stored-run.ts";
import { turnTimesOf } from "../store/turn-times.ts";

const iso = (at: number | undefined) => (at === undefined ? null : new Date(at).toISOString());

/** Several, if it has called tools together. */
function doingOf(call: CallState): { text: string; since: number }[] {
  const { status, kind, note, notedAt, activities = [], wait, queuedAt, startedAt } = call;
  if (!isOpen(status)) return [];
  if (activities.length > 0 && !wait) return activities;
  const plain = status === "queued" ? "waiting for a slot" : kind ? "running" : "working";
  return [{ text: note || plain, since: notedAt ?? startedAt ?? queuedAt }];
}

/** One call, by its id or label. Throws if there is no such call, or its answer cannot be read. */
export function callViewOf({ folder, record, state, events }: StoredRun, reference: string, now = Date.now()) {
  const call = findCall(state, reference);
  const { callId, label, kind, model, status, totalUsage } = call;
  const { startedAt, endedAt, failure, saved } = call.origin ?? call;
  const attempts = triesOf(call.origin ?? call);
  const { ended, replayed } = eventsOfCall(call, events);
  const answer = status === "completed" ? (ended?.value ?? replayed?.answer?.value) : undefined;
  return {
    ...{ runId: record.runId, callId, label, kind: kind ?? "agent", model: model ?? null, status, attempts },
    doing: doingOf(call).map(({ text, since }) => ({ text, since: iso(since), forMs: Math.max(0, now - since) })),
    /** The end of a running command's output. */
    tail: (isOpen(status) && folder.tailOf(callId)) || null,
    startedAt: iso(startedAt),
    endedAt: iso(endedAt),
    turns: turnTimesOf(call, events, now),
    usage: totalUsage,
    saved: saved ?? null,
    failure: failure ? { kind: failure.kind, message: failure.message } : null,
    answer: answer ? folder.get(answer) : null,
  };
}

export type CallView = ReturnType<typeof callViewOf>;
