// The one fold over the journal. Screens, reports, recovery and replay all read the state that it makes.

import { addUsage, NO_USAGE } from "../agents/usage.ts";
import { headline } from "../common/text.ts";
import type { Phase } from "../script/meta.ts";
import { spentOn } from "./call-events.ts";
import { applyChangeEvent, conflictMessage } from "./changes.ts";
import { type Fact, type FactOf, type JournalEvent, type Stored, WAIT_REASONS } from "./events.ts";
import { noSpending, project } from "./projection.ts";
import { SPENT_PERIOD_MS } from "./record.ts";
import {
  type CallState,
  type CallStatus,
  elapsedMs,
  emptyState,
  emptyTally,
  isOpen,
  launchNumberOf,
  type PhaseState,
  type RunState,
} from "./state.ts";

const WAITING_FOR_MODEL = "waiting for the model";

function previewOf(stored: Stored | undefined): string {
  if (!stored || "hash" in stored) return "(a large answer)";
  return headline(typeof stored.value === "string" ? stored.value : JSON.stringify(stored.value), 200);
}

function phaseOf(state: RunState, workflow: number, { title, detail }: Phase): PhaseState {
  const key = `${workflow} ${title}`;
  const phase = state.phases.get(key) ?? {
    workflow,
    title,
    detail,
    hasBegun: false,
    calls: [],
    tally: emptyTally(),
    spending: noSpending(),
  };
  state.phases.set(key, phase);
  return phase;
}

function setStatus(state: RunState, call: CallState, status: CallStatus): void {
  for (const tally of [state.tally, call.phase.tally]) {
    tally[call.status]--;
    tally[status]++;
  }
  call.status = status;
  if (status === "running") state.running.add(call);
  else state.running.delete(call);
}

function addCall(state: RunState, call: CallState): void {
  const { callId, phase } = call;
  state.earlier.delete(callId);
  state.calls.set(callId, call);
  phase.calls.push(call);
  phase.hasBegun = true;
  project(state, call, 1);
  for (const tally of [state.tally, phase.tally]) {
    tally.total++;
    tally[call.status]++;
  }
}

/** The positions of the answers that a call gives up when it runs again. */
function answersOf(call: CallState): number[] {
  const { status, positions } = call.origin ?? call;
  return positions.replaced.concat(status === "completed" ? (positions.replayed ?? positions.ended ?? []) : []);
}

function queueCall(state: RunState, event: FactOf<"call_queued"> & { at: number }): void {
  const { callId, label, model, why } = event;
  const claimed = state.inherited[event.claims ?? -1];
  const replay = event.replays ? claimed : undefined;
  const continued = event.goesOn ? claimed : undefined;
  const before = state.earlier.get(callId);
  if (claimed) claimed.isTaken = true;
  state.replayedOutput += (replay ?? continued)?.usage.output ?? 0;
  addCall(state, {
    callId,
    launch: launchNumberOf(state),
    kind: event.kind,
    label,
    phase: phaseOf(state, event.workflow, { title: event.phase ?? "" }),
    model,
    why,
    status: "queued",
    attempts: 0,
    usage: NO_USAGE,
    totalUsage: before?.totalUsage ?? NO_USAGE,
    earlierUsage: (replay ?? continued)?.usage ?? NO_USAGE,
    isReplayed: replay !== undefined,
    isWriter: event.isWriter === true,
    wasSteered: continued?.wasSteered === true,
    wasSteeredBefore: continued?.wasSteered,
    note: replay?.note ?? "",
    after: state.lastDelivered,
    positions: {
      queued: state.eventCount,
      prompt: before?.positions.prompt ?? state.eventCount,
      replaced: before ? answersOf(before) : [],
      replayed: replay?.position,
      continued: continued?.position,
      steered: [],
    },
    queuedAt: event.at,
  });
}

function replayCall(state: RunState, event: FactOf<"call_replayed"> & { at: number }): void {
  const { callId, label, at } = event;
  const before = state.earlier.get(callId);
  if (!before) return;
  const origin = before.origin ?? before;
  const { kind, model, status, failure, isWriter, wasSteered, note, positions } = origin;
  const phase = phaseOf(state, event.workflow, { title: event.phase ?? "" });
  const isReplayed = status === "completed";
  addCall(state, {
    ...{ callId, label, phase, origin, kind, model, status, isReplayed, isWriter, wasSteered, note },
    launch: launchNumberOf(state),
    why: undefined,
    delivered: before.delivered,
    attempts: 0,
    usage: NO_USAGE,
    totalUsage: before.totalUsage,
    earlierUsage: NO_USAGE,
    after: state.lastDelivered,
    positions: { ...positions, queued: state.eventCount, delivered: undefined },
    queuedAt: at,
    endedAt: at,
  });
  if (failure) state.failures.push({ ...failure, label });
  if (!isReplayed) return;
  for (const tally of [state.tally, phase.tally]) tally.replayed++;
  state.replayedOutput += origin.earlierUsage.output + origin.usage.output;
}

function noteWait(call: CallState, wait: CallState["wait"]): void {
  if (call.wait && call.note === WAIT_REASONS[call.wait.reason]) call.note = "";
  call.wait = wait;
  // The note of a retry already says more.
  if (wait && wait.reason !== "retry") call.note = WAIT_REASONS[wait.reason];
}

/** Tools that were called together end in any order. */
function endActivity(call: CallState, { text, at }: { text: string; at: number }): void {
  const ended = call.activities?.find((activity) => activity.text === text);
  call.activities = call.activities?.filter((activity) => activity !== ended);
  const last = call.activities?.at(-1);
  [call.note, call.notedAt] = [last?.text ?? "", last?.since ?? at];
}

function endCall(state: RunState, call: CallState, event: FactOf<"call_ended"> & { at: number }): void {
  const { callId, status, failure, partial, lastValue, validationErrors, undelivered = 0 } = event;
  setStatus(state, call, status);
  call.endedAt = event.at;
  [call.wait, call.activities] = [undefined, undefined];
  if (event.saved)
    Object.assign(call, { saved: event.saved, isReplayed: true, why: undefined, note: previewOf(event.value) });
  call.wasSteered = call.wasSteeredBefore === true || call.positions.steered.length > undelivered;
  state.rejectedTries += event.rejectedTries ?? 0;
  call.positions.ended = state.eventCount;
  if (status === "waiting") return;
  state.questions.delete(callId);
  if (failure) {
    call.note = headline(failure.message, 200);
    call.failure = { callId, label: call.label, ...failure, partial, lastValue, validationErrors };
    state.failures.push(call.failure);
  } else if (call.isReplayed) {
    state.tally.replayed++;
    call.phase.tally.replayed++;
  } else {
    call.note = previewOf(event.value);
  }
}

function charge(
  state: RunState,
  model = "",
  event: Pick<FactOf<"call_usage">, "usage" | "estimate"> & { at: number },
): void {
  const { usage, estimate = NO_USAGE } = event;
  state.usage = addUsage(state.usage, usage);
  state.estimate = addUsage(state.estimate, estimate);
  if (usage.costUsd + estimate.costUsd === 0) return;
  const at = event.at - (event.at % SPENT_PERIOD_MS);
  const spent = state.spent.get(`${at} ${model}`) ?? { at, model, costUsd: 0, estimatedUsd: 0 };
  spent.costUsd += usage.costUsd;
  spent.estimatedUsd += estimate.costUsd;
  state.spent.set(`${at} ${model}`, spent);
}

function applyToCall(state: RunState, call: CallState, event: JournalEvent): void {
  if (event.type === "call_usage" || event.type === "call_retrying" || event.type === "call_ended")
    call.inFlight = undefined;
  switch (event.type) {
    case "attempt_started":
      setStatus(state, call, "running");
      call.attempts = event.attempt;
      if (event.isReturn) call.returns = (call.returns ?? 0) + 1;
      if (event.attempt === 1) call.fromTurn = event.fromTurn;
      call.startedAt ??= event.at;
      call.why ??= event.why;
      [call.note, call.activities] = ["", undefined];
      break;
    case "call_waiting":
      noteWait(call, event.reason && { reason: event.reason, since: event.at });
      break;
    case "request_sent":
      [call.note, call.notedAt] = [WAITING_FOR_MODEL, event.at];
      [call.wait, call.activities, call.inFlight] = [undefined, undefined, event.estimate];
      break;
    case "call_activity":
      call.activities = [...(call.activities ?? []), { text: event.text, since: event.at }];
      [call.note, call.notedAt] = [event.text, event.at];
      break;
    case "activity_ended":
      endActivity(call, event);
      break;
    case "question_asked":
      state.questions.set(call.callId, { callId: call.callId, question: event.question, schema: event.schema });
      call.note = WAIT_REASONS.person;
      break;
    case "call_retrying":
      call.note = headline(`retrying: ${event.message}`, 200);
      break;
    case "call_escalated":
      [call.model, call.escalation] = [event.model, { afterAttempts: call.attempts }];
      call.note = headline(`escalating to ${event.model}`, 200);
      break;
    case "call_steered":
      call.wasSteered = true;
      call.positions.steered.push(state.eventCount);
      break;
    case "call_usage":
      call.usage = addUsage(call.usage, event.usage);
      call.totalUsage = addUsage(call.totalUsage, event.usage);
      if (!event.wasDiscarded) call.keptUsage = call.usage;
      state.cacheSavedUsd += event.cacheSavedUsd ?? 0;
      state.economySavedUsd += event.economySavedUsd ?? 0;
      if (event.economySavedUsd) call.economySavedUsd = (call.economySavedUsd ?? 0) + event.economySavedUsd;
      if (!event.wasBatched) charge(state, call.model, event);
      break;
    case "call_ended":
      endCall(state, call, event);
  }
}

function closeQuestions(state: RunState): void {
  for (const call of [...state.questions.keys()].flatMap((callId) => state.calls.get(callId) ?? [])) {
    setStatus(state, call, "cancelled");
    call.note = "not answered in this run";
  }
  state.questions.clear();
}

function applyToRun(state: RunState, event: JournalEvent): void {
  switch (event.type) {
    case "run_started":
    case "run_continued": {
      const { description, budget, cautions } = event;
      Object.assign(state, { status: "running", startedAt: event.at, description, budget, cautions });
      for (const phase of event.phases) phaseOf(state, 0, phase);
      break;
    }
    case "findings_reported":
      state.reports.push(event.report);
      break;
    case "call_inherited":
      Object.assign(state.earlier.get(event.amends ?? "") ?? {}, { amendment: state.inherited.length });
      state.inherited.push({
        isTaken: event.amends !== undefined,
        position: state.eventCount,
        usage: event.call.answer?.usage ?? spentOn(event.call, NO_USAGE),
        wasSteered: event.call.wasSteered,
        note: previewOf(event.call.answer?.value),
      });
      break;
    case "child_started":
      state.children.set(event.workflow, { name: event.name, parentPhase: event.parentPhase, hasEnded: false });
      for (const phase of event.phases) phaseOf(state, event.workflow, phase);
      break;
    case "child_ended":
      Object.assign(state.children.get(event.workflow) ?? {}, { hasEnded: true });
      break;
    case "phase":
      phaseOf(state, event.workflow, event).hasBegun = true;
      break;
    case "log":
      state.logs.push(event);
      break;
    case "warning":
      state.warnings.add(event.message);
      break;
    case "work_lost":
      state.failures.push({ callId: null, label: event.label, ...event.failure });
      break;
    case "batch_opened": {
      const { name, model, requests, openedAt } = event;
      state.batches.set(name, { name, model, requests, openedAt });
      break;
    }
    case "batch_created":
      Object.assign(state.batches.get(event.name) ?? {}, { id: event.id });
      break;
    case "batch_ended":
      Object.assign(state.batches.get(event.name) ?? {}, { hasEnded: true });
      charge(state, state.batches.get(event.name)?.model, event);
      break;
    case "batch_closed":
      state.batches.delete(event.name);
      break;
    case "sample_taken":
      state.sample = { ...event, isAgreed: false };
      break;
    case "sample_agreed":
      if (state.sample) state.sample.isAgreed = true;
      break;
    case "paused":
    case "unpaused":
      state.status = event.type === "paused" ? "paused" : "running";
      break;
    case "wait_started":
      state.waiting = { reason: event.reason, until: event.until, isDeadline: event.isDeadline };
      break;
    case "wait_ended":
      state.waiting = undefined;
      break;
    case "run_ended":
      Object.assign(state, { status: event.status, result: event.result, error: event.error, waiting: undefined });
      if (event.status !== "waiting") closeQuestions(state);
  }
}

function noteConflict(state: RunState, event: FactOf<"changes_conflicted">): void {
  const callId = state.changes.byId.get(event.changeIds[0] ?? "")?.callId ?? "";
  const label = state.calls.get(callId)?.label ?? callId;
  state.failures.push({ callId, label, kind: "conflict", message: conflictMessage(event) });
}

/** In place, as those who follow the run hold its state. */
function beginLaunch(state: RunState): void {
  const { eventCount, earlierLaunches, calls, earlier, inherited, changes, usage, estimate } = state;
  const { spent, cacheSavedUsd, economySavedUsd, batches } = state;
  earlierLaunches.push({ usage, estimate });
  for (const key of Object.keys(state)) Reflect.deleteProperty(state, key);
  Object.assign(state, emptyState(), { eventCount, earlierLaunches, inherited, changes });
  Object.assign(state, { spent, cacheSavedUsd, economySavedUsd, batches });
  state.earlier = new Map([...calls, ...earlier]);
}

/** A launch or a call ends once. After that, only the run's changes, the end of its waiting and a call's delivery count. */
function route(state: RunState, event: JournalEvent): void {
  if (event.type === "run_continued") beginLaunch(state);
  if (event.type === "changes_conflicted") noteConflict(state, event);
  if (event.type === "questions_closed" && state.status === "waiting") {
    Object.assign(state, { status: "cancelled", error: { kind: "cancelled", message: event.message } });
    closeQuestions(state);
  }
  if (applyChangeEvent(state.changes, event) || !isOpen(state.status)) return;
  state.activeMs = elapsedMs(state, event.at);
  state.updatedAt = event.at;
  if (event.type === "call_queued") queueCall(state, event);
  else if (event.type === "call_replayed") replayCall(state, event);
  else if (!("callId" in event)) applyToRun(state, event);
  else {
    const call = state.calls.get(event.callId);
    if (call && event.type === "call_delivered") {
      call.positions.delivered = state.eventCount;
      call.delivered = { launch: call.launch, position: state.eventCount };
      state.lastDelivered = call.callId;
    } else if (call && isOpen(call.status)) {
      project(state, call, -1);
      const { note, notedAt } = call;
      applyToCall(state, call, event);
      if (call.note !== note && call.notedAt === notedAt) call.notedAt = event.at;
      project(state, call, 1);
    }
  }
}

/** One step of the fold, in place. */
export function applyEvent(state: RunState, event: JournalEvent): void {
  route(state, event);
  state.eventCount++;
}

export function foldEvents(events: readonly JournalEvent[]): RunState {
  const state = emptyState();
  for (const event of events) applyEvent(state, event);
  return state;
}

/** The ends of the calls that are open when their launch ends. */
export function closingFacts(state: RunState): Fact[] {
  const failure = { kind: "interrupted", message: "The run ended before this call did." } as const;
  const open = [...state.calls.values()].filter((call) => isOpen(call.status));
  return open.flatMap(({ callId, isReplayed, inFlight }): Fact[] => {
    if (isReplayed) return [{ type: "call_ended", callId, status: "completed" }];
    const ended: Fact = { type: "call_ended", callId, status: "cancelled", failure };
    if (!inFlight) return [ended];
    return [{ type: "call_usage", callId, usage: NO_USAGE, estimate: inFlight, wasDiscarded: true }, ended];
  });
}
