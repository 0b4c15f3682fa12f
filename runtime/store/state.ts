// What is known of a run. It is nothing but its journal, read in order by fold.ts.

import { NO_USAGE, type Usage } from "../agents/usage.ts";
import type { Failure } from "../common/errors.ts";
import type { JsonSchema } from "../common/format.ts";
import type { PlainKind } from "../sandbox/protocol.ts";
import { type Changes, noChanges } from "./changes.ts";
import type { BudgetInForce, CallEndStatus, FactOf, RunStatus, Stored } from "./events.ts";

export type CallStatus = "queued" | "running" | CallEndStatus;
export type Tally = Record<CallStatus | "total" | "replayed", number>;

/** Where a call's events are in the journal, counted from 0. Prompts and answers stay there, to keep the state small. */
interface CallPositions {
  queued: number;
  /** Of the inherited call that it replays. */
  replayed: number | undefined;
  /** Of the inherited call whose conversation it goes on with. */
  continued: number | undefined;
  steered: number[];
  ended?: number;
  delivered?: number;
}

export interface CallState {
  callId: string;
  /** Undefined for an agent. */
  kind: PlainKind | undefined;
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
  /** The same, up to its last whole reply. */
  keptUsage?: Usage;
  /** What earlier runs paid for the conversation that it took over. */
  earlierUsage: Usage;
  /** What it is doing, or the start of its answer. */
  note: string;
  why: string | undefined;
  /** How many replies it took over from an earlier run. */
  fromTurn?: number | undefined;
  /** The conversation that it took over holds a person's messages. */
  wasSteeredBefore?: boolean | undefined;
  /** The call whose end the script had heard of last when it made this one. */
  after: string | undefined;
  positions: CallPositions;
  queuedAt: number;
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
  /** For projection.ts. */
  spending: Record<"open" | "queued" | "started" | "finished", { agents: number; usd: number }> & { restUsd: number };
}

export interface LostWork extends Failure {
  callId: string | null;
  label: string;
  partial?: string | undefined;
  lastValue?: Stored | undefined;
  validationErrors?: string[] | undefined;
}

export interface OpenQuestion {
  callId: string;
  question: string;
  schema: JsonSchema | undefined;
}

export interface RunState {
  /** How many events it is made of, and so the position of the next. */
  eventCount: number;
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
  lastDelivered?: string;
  /** Those that can be answered now. */
  questions: Map<string, OpenQuestion>;
  tally: Tally;
  failures: LostWork[];
  /** Answers that were sent back for not meeting a schema. */
  rejectedTries: number;
  warnings: Set<string>;
  logs: (FactOf<"log"> & { at: number })[];
  usage: Usage;
  /** What its open agents are likely to cost from here on. */
  restUsd: number;
  cacheSavedUsd: number;
  replayedOutput: number;
  inherited: { position: number; usage: Usage; note: string; wasSteered: boolean | undefined }[];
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
  waiting: 0,
});

export const emptyState = (): RunState => ({
  eventCount: 0,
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
  questions: new Map(),
  tally: emptyTally(),
  failures: [],
  rejectedTries: 0,
  warnings: new Set(),
  logs: [],
  usage: NO_USAGE,
  restUsd: 0,
  cacheSavedUsd: 0,
  replayedOutput: 0,
  inherited: [],
  changes: noChanges(),
});

export const nextCallId = ({ calls }: RunState): string => `c${calls.size + 1}`;

export const isOpen = (status: RunStatus | CallStatus): boolean =>
  status === "queued" || status === "running" || status === "paused";

export const elapsedMs = (state: RunState, now: number): number =>
  state.activeMs + (state.status === "running" && !state.waiting ? Math.max(0, now - state.updatedAt) : 0);
