// What is known of a run. It is nothing but its journal, read in order by fold.ts.

import { addUsage, NO_USAGE, type Usage } from "../agents/usage.ts";
import { type Failure, WorkflowError } from "../common/errors.ts";
import type { JsonSchema } from "../common/format.ts";
import { didYouMean, someOf } from "../common/text.ts";
import type { PlainKind } from "../sandbox/protocol.ts";
import { type Changes, noChanges } from "./changes.ts";
import type { BudgetInForce, CallEndStatus, FactOf, RunStatus, Stored, WaitReason } from "./events.ts";
import type { Totals } from "./record.ts";

export type CallStatus = "queued" | "running" | CallEndStatus;
export type Tally = Record<CallStatus | "total" | "replayed", number>;

/** Where a call's events are in the journal, counted from 0. Prompts and answers stay there, to keep the state small. */
interface CallPositions {
  queued: number;
  /** Of its first `call_queued`, in whatever launch. */
  prompt: number;
  /** Of the answers that it had in earlier launches, before it ran again. */
  replaced: number[];
  /** Of the inherited call that it replays. */
  replayed: number | undefined;
  /** Of the inherited call whose conversation it goes on with. */
  continued: number | undefined;
  steered: number[];
  ended?: number;
  delivered?: number | undefined;
}

export interface CallState {
  callId: string;
  /** The launch that made it. */
  launch: number;
  /** If it ends as it did in an earlier launch: the call as it was then, with its attempts and its cost. */
  origin?: CallState;
  /** Among the run's `inherited`, the one that stands for it since. */
  amendment?: number;
  /** When the script last heard of its end, which may have been in an earlier launch. */
  delivered?: { launch: number; position: number } | undefined;
  failure?: LostWork;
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
  /** How many of those only went on after a wait with no session, and so were no new try. */
  returns?: number;
  /** Set once `model` is the one that it has escalated to. */
  escalation?: { afterAttempts: number };
  /** What this launch paid for it. */
  usage: Usage;
  /** What it would have paid more without --economy. */
  economySavedUsd?: number;
  /** `usage` up to its last whole reply. */
  keptUsage?: Usage;
  /** What all launches paid for it, answers that were replaced included. */
  totalUsage: Usage;
  /** What earlier launches paid for the answer or the conversation that it took over. */
  earlierUsage: Usage;
  /** What its request that has no reply yet is taken to cost. */
  inFlight?: Usage | undefined;
  wait?: { reason: WaitReason; since: number } | undefined;
  /** What it is doing, or the start of its answer. */
  note: string;
  /** When it began with that. */
  notedAt?: number | undefined;
  /** The tools and other steps that are under way, the oldest first. */
  activities?: { text: string; since: number }[] | undefined;
  /** If it has reused another run's answer: what that had cost. */
  saved?: Usage | undefined;
  why: string | undefined;
  /** How many replies it took over from an earlier launch. */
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

/** A message batch that the provider may have. */
export type OpenBatch = Omit<FactOf<"batch_opened">, "type"> & { id?: string; hasEnded?: boolean };

/** All but `eventCount`, `earlierLaunches`, `earlier`, `inherited`, `spent`, `batches`, the savings and the applied changes is of the latest launch. */
export interface RunState {
  /** How many events it is made of, and so the position of the next. */
  eventCount: number;
  earlierLaunches: Pick<RunState, "usage" | "estimate">[];
  /** The calls of those that the latest has not made again, the later launches' first. */
  earlier: Map<string, CallState>;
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
  reports: Stored[];
  warnings: Set<string>;
  logs: (FactOf<"log"> & { at: number })[];
  usage: Usage;
  /** What providers did not report. */
  estimate: Usage;
  /** By period and model. */
  spent: Map<string, Totals["spent"][number]>;
  /** What its open agents are likely to cost from here on. */
  restUsd: number;
  cacheSavedUsd: number;
  economySavedUsd: number;
  /** By name. */
  batches: Map<string, OpenBatch>;
  replayedOutput: number;
  /** One is taken once a call of this run stands for it. */
  inherited: { position: number; usage: Usage; note: string; wasSteered: boolean | undefined; isTaken: boolean }[];
  changes: Changes;
  sample?: (FactOf<"sample_taken"> & { isAgreed: boolean }) | undefined;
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
  earlierLaunches: [],
  earlier: new Map(),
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
  reports: [],
  usage: NO_USAGE,
  estimate: NO_USAGE,
  spent: new Map(),
  restUsd: 0,
  cacheSavedUsd: 0,
  economySavedUsd: 0,
  batches: new Map(),
  replayedOutput: 0,
  inherited: [],
  changes: noChanges(),
  sample: undefined,
});

/** The number of the latest launch, from 1. */
export const launchNumberOf = ({ earlierLaunches }: RunState): number => earlierLaunches.length + 1;

/** What all its launches have paid. */
export const totalUsageOf = ({ earlierLaunches, usage }: RunState): Usage =>
  earlierLaunches.reduce((sum, launch) => addUsage(sum, launch.usage), usage);

export const totalEstimateOf = ({ earlierLaunches, estimate }: RunState): Usage =>
  earlierLaunches.reduce((sum, launch) => addUsage(sum, launch.estimate), estimate);

export const triesOf = ({ attempts, returns = 0 }: CallState): number => attempts - returns;

export const nextCallId = ({ calls, earlier }: RunState): string => `c${calls.size + earlier.size + 1}`;

/** The call as the latest launch that made it has left it. */
export const callOf = ({ calls, earlier }: RunState, callId: string): CallState | undefined =>
  calls.get(callId) ?? earlier.get(callId);

/** A call by its id, with or without the "c", or by a label that only it has in the latest launch. */
export function findCall({ calls, earlier }: RunState, reference: string): CallState {
  const id = `c${reference.replace(/^c/i, "")}`;
  const labelled = [...calls.values()].filter(({ label }) => label === reference);
  const call = calls.get(id) ?? earlier.get(id) ?? (labelled.length === 1 ? labelled[0] : undefined);
  if (call) return call;
  const ids = someOf(labelled.map(({ callId }) => callId));
  if (labelled.length > 1) throw new WorkflowError("usage", `Several calls are labelled "${reference}": ${ids}.`);
  const labels = [...calls.values().take(2000)].map(({ label }) => label);
  const known = `Its calls are c1 to c${calls.size + earlier.size}.${didYouMean(reference, labels)}`;
  throw new WorkflowError("not_found", `The run has no call "${reference}". ${known}`);
}

export const isOpen = (status: RunStatus | CallStatus): boolean =>
  status === "queued" || status === "running" || status === "paused";

export const elapsedMs = (state: RunState, now: number): number =>
  state.activeMs + (state.status === "running" && !state.waiting ? Math.max(0, now - state.updatedAt) : 0);
