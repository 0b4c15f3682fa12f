import { addUsage, NO_USAGE, type Usage } from "../agents/usage.ts";
import type { Failure } from "../common/errors.ts";
import type { JsonSchema } from "../common/format.ts";
import { failing, mergeReports, type Report, type Severity } from "../findings/finding.ts";
import type { PlainKind } from "../sandbox/protocol.ts";
import { changeList, hasUnappliedWork } from "./changes.ts";
import type { CostForecast, RunStatus } from "./events.ts";
import type { RunFolder } from "./folder.ts";
import { projectionOf } from "./projection.ts";
import type { RunRecord, Totals } from "./record.ts";
import {
  elapsedMs,
  emptyState,
  emptyTally,
  type LostWork,
  type RunState,
  type Tally,
  totalEstimateOf,
  totalUsageOf,
} from "./state.ts";

/** Why a call runs live when nothing like it has been answered. */
export const NO_STORED_ANSWER = "it is new or has changed";

/** A run, live or stored, as every screen and command reads it. */
export interface RunView {
  folder: RunFolder;
  record: RunRecord;
  state: RunState;
}

/** A call as the script made it. */
export interface MadeCall {
  callId: string;
  kind: "agent" | PlainKind;
  label: string;
  phase: string | null;
  prompt: string;
  options: Record<string, unknown>;
}

/** What --json prints and result.json stores. Fields may be added, but none changed or removed. */
export interface Outcome {
  runId: string | null;
  name: string | null;
  status: RunStatus | "refused";
  result: unknown;
  error: Failure | null;
  warnings: string[];
  calls: ReturnType<typeof countsOf>;
  failures: (Omit<LostWork, "lastValue"> & { value?: unknown })[];
  rejectedTries: number;
  /** What the latest launch has paid for. */
  usage: Usage & { logicalOutput: number; physicalOutput: number };
  /** What all of the run's launches have. `estimatedUsd` is what providers did not report, and is not in `costUsd`. */
  totalUsage: Usage & { estimatedUsd: number };
  /** What the same requests would have cost more with no prompt cache. */
  cacheSavedUsd: number;
  /** Only under --economy: what the run would have cost more without it. */
  economySavedUsd?: number;
  changes: ReturnType<typeof changeList>;
  runDir: string | null;
  elapsedMs: number;
  /** Only while there are any: what the script has asked a person. `schema` is null for a question that takes any text. */
  questions?: { callId: string; question: string; schema: JsonSchema | null }[];
  /** These two only if the script has called agent.report(). */
  findings?: Report["findings"];
  coverage?: Report["coverage"];
  resumedFrom?: string;
  /** Only if there are any: the calls that took another run's answer, and what those answers had cost. */
  reused?: { calls: number; saved: Usage };
  /** In a run that reuses, was continued or goes on from another: each call that its latest launch paid for, and why. */
  live?: { callId: string; label: string; reason: string; fromTurn?: number }[];
  /** How many calls went to the model of `escalateTo`. Only if any did. */
  escalated?: number;
  /** Only while a sample waits for a yes. */
  sample?: { size: number; of: number; results: unknown[] };
  /** Only in a dry run, which has no `runId` and no `runDir`. */
  dryRun?: { madeUpAnswers: number; calls: MadeCall[] };
  /** With either of those two. */
  forecast?: CostForecast;
}

function countsOf({ total, completed, replayed, failed, skipped, cancelled, budget_exhausted }: Tally) {
  return { total, completed, replayed, failed, skipped, cancelled, budgetExhausted: budget_exhausted };
}

export const roundDollars = (amount: number) => Math.round(amount * 1e9) / 1e9 || 0;

export function usageOf({ usage, replayedOutput }: RunState): Outcome["usage"] {
  const costUsd = roundDollars(usage.costUsd);
  return { ...usage, costUsd, logicalOutput: usage.output + replayedOutput, physicalOutput: usage.output };
}

export function billOf(state: RunState): Outcome["totalUsage"] {
  const usage = totalUsageOf(state);
  return { ...usage, costUsd: roundDollars(usage.costUsd), estimatedUsd: roundDollars(totalEstimateOf(state).costUsd) };
}

export const totalsOf = ({ spent, tally, failures, changes, reports }: RunState): Totals => ({
  spent: [...spent.values()].map((part) => ({
    ...part,
    costUsd: roundDollars(part.costUsd),
    estimatedUsd: roundDollars(part.estimatedUsd),
  })),
  calls: { total: tally.total, completed: tally.completed, failures: failures.length },
  hasUnappliedWork: hasUnappliedWork(changes),
  hasFindings: reports.length > 0,
});

export function outcomeOf({ folder, record, state }: RunView): Outcome {
  const live = [...state.calls.values()].flatMap(({ callId, label, why, fromTurn }) =>
    why
      ? {
          callId,
          label,
          reason: fromTurn ? `${why}, and went on from turn ${fromTurn}` : why,
          ...(fromTurn && { fromTurn }),
        }
      : [],
  );
  const reused = [...state.calls.values()].flatMap((call) => (call.origin ?? call).saved ?? []);
  const { sample } = state;
  const escalated = [...state.calls.values()].filter((call) => (call.origin ?? call).escalation).length;
  const saved = reused.reduce(addUsage, NO_USAGE);
  const questions = [...state.questions.values()].map((asked) => ({ ...asked, schema: asked.schema ?? null }));
  return {
    runId: record.runId,
    name: record.name,
    status: state.status,
    result: state.result ? folder.get(state.result) : null,
    error: state.error ?? null,
    warnings: [...state.warnings, ...(record.notifyFailure ? [record.notifyFailure] : [])],
    calls: countsOf(state.tally),
    failures: state.failures.map(({ lastValue, ...failure }) =>
      lastValue ? { ...failure, value: folder.get(lastValue) } : failure,
    ),
    rejectedTries: state.rejectedTries,
    usage: usageOf(state),
    totalUsage: billOf(state),
    cacheSavedUsd: roundDollars(state.cacheSavedUsd),
    ...(record.economy && { economySavedUsd: roundDollars(state.economySavedUsd) }),
    changes: changeList(state.changes),
    runDir: folder.dir,
    elapsedMs: elapsedMs(state, Date.now()),
    ...mergeReports(state.reports.map((report) => folder.get(report) as Report)),
    ...(questions.length > 0 && { questions }),
    ...(escalated > 0 && { escalated }),
    ...(sample &&
      !sample.isAgreed && {
        sample: { size: sample.size, of: sample.of, results: folder.get(sample.results) as unknown[] },
        forecast: sample.forecast,
      }),
    ...(record.resumedFrom && { resumedFrom: record.resumedFrom }),
    ...(reused.length > 0 && {
      reused: { calls: reused.length, saved: { ...saved, costUsd: roundDollars(saved.costUsd) } },
    }),
    ...((record.resumedFrom || state.earlierLaunches.length > 0 || reused.length + live.length > 0) && { live }),
  };
}

export function refusalOf(error: Failure, name: string | null = null): Outcome {
  return {
    runId: null,
    name,
    status: "refused",
    result: null,
    error,
    warnings: [],
    calls: countsOf(emptyTally()),
    failures: [],
    rejectedTries: 0,
    usage: usageOf(emptyState()),
    totalUsage: billOf(emptyState()),
    cacheSavedUsd: 0,
    changes: [],
    runDir: null,
    elapsedMs: 0,
  };
}

/** The outcome so far, with its phases, their calls, and the log. */
export function fullStatusOf(view: RunView) {
  const { phases, children, logs, waiting } = view.state;
  const childName = (workflow: number) => children.get(workflow)?.name;
  return {
    ...outcomeOf(view),
    projectedUsd: projectionOf(view.state),
    waiting: waiting
      ? { reason: waiting.reason, until: waiting.until ? new Date(waiting.until).toISOString() : null }
      : null,
    phases: [...phases.values()].map(({ title, detail, workflow, tally, calls }) => ({
      title,
      detail,
      workflow: childName(workflow),
      counts: countsOf(tally),
      calls: calls.map(
        ({
          callId,
          kind,
          label,
          status,
          model,
          isReplayed,
          wasSteered,
          attempts,
          usage,
          totalUsage,
          note,
          startedAt,
          endedAt,
        }) => ({
          callId,
          kind,
          label,
          status,
          model,
          replayed: isReplayed,
          steered: wasSteered,
          attempts,
          usage,
          totalUsage,
          note,
          startedAt,
          endedAt,
        }),
      ),
    })),
    logs: logs.map(({ at, level, message, workflow }) => ({ at, level, message, workflow: childName(workflow) })),
  };
}

const EXIT_CODES: Partial<Record<Outcome["status"], number>> = {
  failed: 1,
  refused: 2,
  budget_exhausted: 4,
  waiting: 5,
  cancelled: 130,
  interrupted: 130,
};

/** With `failOn`, a run that has reported nothing has covered nothing. */
export function exitCodeOfFindings(
  { findings, coverage }: Pick<Outcome, "findings" | "coverage">,
  failOn?: Severity,
): number {
  if (failOn && failing(findings ?? [], failOn).length > 0) return 6;
  return (coverage ? coverage.gaps.length > 0 : failOn) ? 3 : 0;
}

export const exitCodeOf = (outcome: Outcome, failOn?: Severity): number =>
  EXIT_CODES[outcome.status] ?? (exitCodeOfFindings(outcome, failOn) || (outcome.failures.length > 0 ? 3 : 0));
