// One run at a glance, and its result and log. Its calls, findings and changes have views of their own.
import { totalTokens } from "../agents/usage.ts";
import { messageOf } from "../common/errors.ts";
import { clip } from "../common/text.ts";
import { tallyOf } from "../findings/finding.ts";
import { choicesOf } from "../script/answer.ts";
import { changeList, isUnapplied } from "../store/changes.ts";
import { billOf, type RunView } from "../store/outcome.ts";
import { projectionOf } from "../store/projection.ts";
import { type CallState, elapsedMs, launchNumberOf, type RunState } from "../store/state.ts";
import { tableIn } from "../tables/export.ts";
import { excerpt } from "../ui/call-texts.ts";
import { phaseTree } from "../ui/phase-tree.ts";
import { costsBy, MAX_TEXT } from "../ui/report/facts.ts";
import { describeWait, phaseName } from "../ui/status-text.ts";
import { describeAnswer } from "../ui/summary.ts";
import { findingsViewOf } from "./findings.ts";
import { proseOf } from "./prose.ts";

const MAX_LOG_LINES = 5000;
const MAX_FAILURE_GROUPS = 100;
const MAX_CALLS_OF_A_FAILURE = 12;
const MAX_PHASES = 200;

const questionsOf = ({ questions }: RunState) =>
  [...questions.values()].map(({ callId, question, schema }) => ({
    callId,
    question,
    choices: choicesOf(schema)?.map(([label]) => label),
    takes: describeAnswer(schema),
  }));

function failureGroupsOf({ failures }: RunState) {
  const groups = [...Map.groupBy(failures, ({ kind, message }) => `${kind} ${message}`).values()];
  return groups.slice(0, MAX_FAILURE_GROUPS).map((same) => ({
    kind: same[0]?.kind,
    message: same[0]?.message,
    count: same.length,
    calls: same.slice(0, MAX_CALLS_OF_A_FAILURE).map(({ callId, label }) => ({ callId, label })),
  }));
}

function resultOf({ folder, state }: RunView): { value?: unknown; problem?: string } {
  try {
    return { value: state.result && folder.get(state.result) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

export function runViewOf(run: RunView) {
  const { record, state } = run;
  const findings = findingsViewOf(run)?.findings;
  const usage = billOf(state);
  const changes = changeList(state.changes);
  const costs = (nameOf: (call: CallState) => string) =>
    costsBy(state, nameOf).map(({ name, calls, usage }) => ({
      name,
      calls,
      tokens: totalTokens(usage),
      costUsd: usage.costUsd,
    }));
  const args = typeof record.args === "string" ? record.args : JSON.stringify(record.args, null, 2);
  return {
    runId: record.runId,
    name: record.name,
    description: state.description,
    project: record.project,
    model: record.model,
    commit: state.changes.base?.commit ?? record.commit,
    resumedFrom: record.resumedFrom,
    createdAt: record.createdAt,
    launches: launchNumberOf(state),
    status: state.status,
    error: state.error,
    wait: state.waiting && describeWait(state.waiting),
    elapsedMs: elapsedMs(state, Date.now()),
    tally: state.tally,
    usage,
    budget: state.budget,
    projectedUsd: projectionOf(state),
    cacheSavedUsd: state.cacheSavedUsd,
    economySavedUsd: state.economySavedUsd,
    questions: questionsOf(state),
    warnings: [...state.cautions, ...state.warnings],
    failureCount: state.failures.length,
    failures: failureGroupsOf(state),
    phases: phaseTree(state)
      .slice(0, MAX_PHASES)
      .map(({ key, title, depth, tally, hasBegun, phases: [own], isSummary }) => ({
        ...{ key, title, depth, tally, hasBegun },
        name: own && !isSummary ? phaseName(state, own) : undefined,
      })),
    costs: {
      byPhase: costs(({ phase }) => phaseName(state, phase)).slice(0, MAX_PHASES),
      byModel: costs(({ model }) => model ?? "none"),
    },
    changes: { total: changes.length, unapplied: changes.filter(isUnapplied).length },
    /** Tells one result from the next, so that a large one is read once. */
    resultId: state.result && `${launchNumberOf(state)}.${state.updatedAt}`,
    findings: findings && { total: findings.length, tally: tallyOf(findings) },
    rows: findings ? 0 : (tableIn(resultOf(run).value)?.length ?? 0),
    hasLog: state.logs.length > 0,
    args: args && clip(args, MAX_TEXT),
  };
}
export type RunSummary = ReturnType<typeof runViewOf>;

/** A string is taken for Markdown. */
export function resultViewOf(run: RunView) {
  const { value, problem } = resultOf(run);
  const prose = typeof value === "string" ? proseOf(excerpt(value, MAX_TEXT, "the run's result.json")) : undefined;
  return { value, problem, prose };
}

export const logViewOf = ({ state: { logs, startedAt } }: RunView) => ({
  earlier: Math.max(0, logs.length - MAX_LOG_LINES),
  lines: logs.slice(-MAX_LOG_LINES).map(({ at, level, message }) => ({ atMs: at - startedAt, level, message })),
});
