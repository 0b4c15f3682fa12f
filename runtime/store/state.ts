// The fold: a run's state is nothing but its journal, read in order.

import { addUsage, NO_USAGE, type Usage } from "../agents/usage.ts";
import type { Failure } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import type { Phase } from "../script/meta.ts";
import { applyChangeEvent, type Changes, conflictMessage, noChanges } from "./changes.ts";
import type { BudgetInForce, CallEndStatus, Fact, FactOf, JournalEvent, RunStatus, Stored } from "./events.ts";

export type CallStatus = "queued" | "running" | CallEndStatus;
export type Tally = Record<CallStatus | "total" | "replayed", number>;

export interface CallState {
  callId: string;
  label: string;
  phase: PhaseState;
  model: string | undefined;
  status: CallStatus;
  isReplayed: boolean;
  isWriter: boolean;
  wasSteered: boolean;
  attempts: number;
  /** What this run paid for it. */
  usage: Usage;
  /** What it is doing, or the start of its answer. */
  note: string;
  why: string | undefined;
  startedAt?: number;
  endedAt?: number;
}

export interface PhaseState {
  workflow: number;
  /** Empty for the calls outside any phase. */
  title: string;
  detail: string | undefined;
  hasBegun: boolean;
  calls: CallState[];
  tally: Tally;
}

export interface LostWork extends Failure {
  callId: string | null;
  label: string;
  partial?: string | undefined;
  lastValue?: Stored | undefined;
}

export interface RunState {
  status: RunStatus;
  description: string;
  budget: BudgetInForce;
  cautions: string[];
  startedAt: number;
  /** The time of the latest event. */
  updatedAt: number;
  /** Time on the run's clock up to `updatedAt`. */
  activeMs: number;
  waiting?: Omit<FactOf<"wait_started">, "type"> | undefined;
  phases: Map<string, PhaseState>;
  children: Map<number, { name: string; parentPhase: string | undefined; hasEnded: boolean }>;
  calls: Map<string, CallState>;
  running: Set<CallState>;
  tally: Tally;
  failures: LostWork[];
  warnings: Set<string>;
  logs: (FactOf<"log"> & { at: number })[];
  usage: Usage;
  replayedOutput: number;
  inherited: { output: number; note: string }[];
  changes: Changes;
  result?: Stored | undefined;
  error?: Failure | undefined;
}

export const emptyTally = (): Tally => ({
  total: 0,
  queued: 0,
  running: 0,
  completed: 0,
  replayed: 0,
  failed: 0,
  skipped: 0,
  cancelled: 0,
  budget_exhausted: 0,
});

export const emptyState = (): RunState => ({
  status: "queued",
  description: "",
  budget: {},
  cautions: [],
  startedAt: 0,
  updatedAt: 0,
  activeMs: 0,
  phases: new Map(),
  children: new Map(),
  calls: new Map(),
  running: new Set(),
  tally: emptyTally(),
  failures: [],
  warnings: new Set(),
  logs: [],
  usage: NO_USAGE,
  replayedOutput: 0,
  inherited: [],
  changes: noChanges(),
});

export const isOpen = (status: RunStatus | CallStatus): boolean =>
  status === "queued" || status === "running" || status === "paused";

export const elapsedMs = (state: RunState, now: number): number =>
  state.activeMs + (state.status === "running" && !state.waiting ? Math.max(0, now - state.updatedAt) : 0);

function previewOf(stored: Stored | undefined): string {
  if (!stored || "hash" in stored) return "(a large answer)";
  return headline(typeof stored.value === "string" ? stored.value : JSON.stringify(stored.value), 200);
}

function phaseOf(state: RunState, workflow: number, { title, detail }: Phase): PhaseState {
  const key = `${workflow} ${title}`;
  const phase = state.phases.get(key) ?? { workflow, title, detail, hasBegun: false, calls: [], tally: emptyTally() };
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

function queueCall(state: RunState, event: FactOf<"call_queued">): void {
  const { callId, label, model, why } = event;
  const phase = phaseOf(state, event.workflow, { title: event.phase ?? "" });
  const replay = event.replays ? state.inherited[event.claims ?? -1] : undefined;
  const call: CallState = {
    ...{ callId, label, phase, model, why, status: "queued", attempts: 0, usage: NO_USAGE },
    ...{
      isReplayed: replay !== undefined,
      isWriter: event.isWriter === true,
      wasSteered: false,
      note: replay?.note ?? "",
    },
  };
  state.calls.set(callId, call);
  state.replayedOutput += replay?.output ?? 0;
  phase.calls.push(call);
  phase.hasBegun = true;
  for (const tally of [state.tally, phase.tally]) {
    tally.total++;
    tally.queued++;
  }
}

function endCall(state: RunState, call: CallState, event: FactOf<"call_ended"> & { at: number }): void {
  const { callId, status, failure, partial, lastValue } = event;
  setStatus(state, call, status);
  call.endedAt = event.at;
  if (failure) {
    call.note = headline(failure.message, 200);
    state.failures.push({ callId, label: call.label, ...failure, partial, lastValue });
  } else if (call.isReplayed) {
    state.tally.replayed++;
    call.phase.tally.replayed++;
  } else {
    call.note = previewOf(event.value);
  }
}

function applyToCall(state: RunState, call: CallState, event: JournalEvent): void {
  switch (event.type) {
    case "attempt_started":
      setStatus(state, call, "running");
      call.attempts = event.attempt;
      call.startedAt ??= event.at;
      break;
    case "call_activity":
      call.note = event.text;
      break;
    case "call_retrying":
      call.note = headline(`retrying: ${event.message}`, 200);
      break;
    case "call_steered":
      call.wasSteered = true;
      break;
    case "call_usage":
      call.usage = addUsage(call.usage, event.usage);
      state.usage = addUsage(state.usage, event.usage);
      break;
    case "call_ended":
      endCall(state, call, event);
  }
}

function applyToRun(state: RunState, event: JournalEvent): void {
  switch (event.type) {
    case "run_started": {
      const { description, budget, cautions } = event;
      Object.assign(state, { status: "running", startedAt: event.at, description, budget, cautions });
      for (const phase of event.phases) phaseOf(state, 0, phase);
      break;
    }
    case "call_inherited":
      state.inherited.push({ output: event.call.answer?.usage.output ?? 0, note: previewOf(event.call.answer?.value) });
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
    case "paused":
    case "unpaused":
      state.status = event.type === "paused" ? "paused" : "running";
      break;
    case "wait_started":
      state.waiting = { reason: event.reason, until: event.until };
      break;
    case "wait_ended":
      state.waiting = undefined;
      break;
    case "run_ended":
      Object.assign(state, { status: event.status, result: event.result, error: event.error, waiting: undefined });
  }
}

function noteConflict(state: RunState, event: FactOf<"changes_conflicted">): void {
  const callId = state.changes.byId.get(event.changeIds[0] ?? "")?.callId ?? "";
  const label = state.calls.get(callId)?.label ?? callId;
  state.failures.push({ callId, label, kind: "conflict", message: conflictMessage(event) });
}

/** One step of the fold, in place and in constant time. A run or a call ends once: what follows its end is ignored. */
export function applyEvent(state: RunState, event: JournalEvent): void {
  if (event.type === "changes_conflicted") noteConflict(state, event);
  if (applyChangeEvent(state.changes, event) || !isOpen(state.status)) return;
  state.activeMs = elapsedMs(state, event.at);
  state.updatedAt = event.at;
  if (event.type === "call_queued") queueCall(state, event);
  else if (!("callId" in event)) applyToRun(state, event);
  else {
    const call = state.calls.get(event.callId);
    if (call && isOpen(call.status)) applyToCall(state, call, event);
  }
}

export function foldEvents(events: readonly JournalEvent[]): RunState {
  const state = emptyState();
  for (const event of events) applyEvent(state, event);
  return state;
}

/** What is missing from the journal of a run that could not write its own end. */
export function closingFacts(state: RunState, ending: FactOf<"run_ended">): Fact[] {
  const failure = { kind: "interrupted", message: "The run ended before this call did." } as const;
  const open = [...state.calls.values()].filter((call) => isOpen(call.status));
  const ends = open.map(
    ({ callId, isReplayed }): Fact =>
      isReplayed
        ? { type: "call_ended", callId, status: "completed" }
        : { type: "call_ended", callId, status: "cancelled", failure },
  );
  return [...ends, ending];
}
