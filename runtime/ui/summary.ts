// A run's outcome in words, the same for a person and for a model.

import { totalTokens } from "../agents/usage.ts";
import type { JsonSchema } from "../common/format.ts";
import { clip, count, duration, headline, someOf } from "../common/text.ts";
import { describeSample } from "../engine/budget/sample.ts";
import { inState, tallyOf } from "../findings/finding.ts";
import { answerTextOf } from "../script/answer.ts";
import { NO_STORED_ANSWER, type Outcome, type RunView } from "../store/outcome.ts";
import { describeForecast } from "./forecast-text.ts";
import { cacheSaving, cost, dollars, economySaving, joinFacts, tokens } from "./text.ts";

const MAX_GROUPS = 10;

/** Entries with the same reason share a line: "429 from the provider (audit:a.ts, audit:b.ts)". */
function grouped(entries: { label: string; reason: string }[]): string[] {
  const groups = [...Map.groupBy(entries, ({ reason }) => reason)];
  const lines = groups
    .slice(0, MAX_GROUPS)
    .map(([reason, members]) => `${reason} (${someOf(members.map(({ label }) => label))})`);
  return groups.length > MAX_GROUPS
    ? [...lines, `and ${groups.length - MAX_GROUPS} more reasons, in result.json`]
    : lines;
}

function describeCounts({ calls, failures, rejectedTries, escalated }: Outcome): string {
  const dropped = failures.filter(({ callId }) => callId === null).length;
  const open = calls.total - calls.completed - calls.failed - calls.skipped - calls.cancelled - calls.budgetExhausted;
  const others = {
    failed: calls.failed,
    skipped: calls.skipped,
    cancelled: calls.cancelled,
    "over budget": calls.budgetExhausted,
    escalated: escalated ?? 0,
    open,
  };
  return [
    `${count(calls.completed, "call")} completed${calls.replayed > 0 ? ` (${calls.replayed} replayed)` : ""}`,
    ...Object.entries(others).flatMap(([what, amount]) => (amount > 0 ? `${amount} ${what}` : [])),
    ...(dropped > 0 ? [count(dropped, "other failure")] : []),
    ...(rejectedTries > 0 ? [`${count(rejectedTries, "answer")} rejected by a schema`] : []),
  ].join(", ");
}

function describeReuse({ reused }: Outcome): string[] {
  if (!reused) return [];
  const { calls, saved } = reused;
  const amounts = `${tokens(totalTokens(saved))} tokens and ${dollars(saved.costUsd)}`;
  return [`Reused ${count(calls, "answer")} of earlier runs, which saved ${amounts}. To ask anew: --fresh`];
}

/** In a first run every call is new, which is no news. A call that was lost has a line of its own. */
function describeLive({ live = [], failures, calls }: Outcome): string[] {
  const lost = new Set(failures.map(({ callId }) => callId));
  const told = live.filter(
    ({ callId, reason }) => !lost.has(callId) && (reason !== NO_STORED_ANSWER || calls.replayed > 0),
  );
  return grouped(told).map((line) => `Ran live: ${line}`);
}

const STATUS_WORDS: Partial<Record<Outcome["status"], string>> = {
  running: "is running",
  queued: "is queued",
  paused: "is paused",
  waiting: "is waiting for an answer",
  cancelled: "was cancelled",
  interrupted: "was interrupted",
  refused: "was refused",
  budget_exhausted: "ran out of budget",
};

/** How a person raises each `limit` of a failure, and how the model does if it is told otherwise. */
const WAYS_TO_RAISE = new Map<string | undefined, { person: string; model?: string }>([
  ["maxCostUsd", { person: "--max-cost", model: "maxCostUsd (the user's --max-cost)" }],
  ["outputTokens", { person: "--budget", model: "budget (the user's --budget)" }],
  ["maxTokens", { person: "--max-tokens", model: "--max-tokens (only the user can pass it)" }],
  ["maxTimeMs", { person: "--timeout", model: "--timeout (only the user can pass it)" }],
  ["maxAgents", { person: "--max-agents", model: "--max-agents (only the user can pass it)" }],
  ["budgets", { person: "limit in the script's meta.pi, and --script <path>", model: "limit in the script's meta.pi" }],
]);

/** Runs of older releases do not say which limit they met. */
function whatToRaise({ error, failures }: Outcome, reader: "person" | "model"): string {
  const limits = new Set([error, ...failures].map((failure) => failure?.limit));
  const ways = [...limits].flatMap((limit) => WAYS_TO_RAISE.get(limit) ?? []);
  return ways.map((way) => way[reader] ?? way.person).join(" and a higher ") || "limit";
}

function nextStep(outcome: Outcome, reader: "person" | "model"): string | undefined {
  const { status, error, failures, runId } = outcome;
  const lacksCalls = failures.some(({ callId, kind }) => callId && kind !== "conflict");
  const isResumable =
    status === "completed" ? lacksCalls : !["running", "queued", "paused", "waiting", "refused"].includes(status);
  if (!isResumable || !runId) return undefined;
  const how = reader === "model" ? `workflow_run with resumeFromRunId "${runId}"` : `/workflow resume ${runId}`;
  if (error?.kind === "script_error" && !lacksCalls) {
    if (totalTokens(outcome.totalUsage) + outcome.calls.replayed === 0) return undefined;
    const edited = reader === "model" ? "and that script" : "--script <path>";
    return `A plain resume would end the same way. To keep its answers for an edited script: ${how} ${edited}`;
  }
  const higher = status === "budget_exhausted" ? `, with a higher ${whatToRaise(outcome, reader)}` : "";
  return `To pay only for what is missing: ${how}${higher}`;
}

/** What a question takes, as in "The answer is yes or no". */
export function describeAnswer(schema: JsonSchema | null | undefined): string {
  if (typeof schema !== "object" || !schema) return "text";
  if (Array.isArray(schema.enum)) return `one of: ${clip(schema.enum.map(answerTextOf).join(", "), 400)}`;
  if (schema.type === "boolean") return "yes or no";
  return `${schema.type === "string" ? "text" : "JSON"} that meets ${clip(JSON.stringify(schema), 1000)}`;
}

/** A question's later lines are indented, so that none can pose as one of ours, or as a command to a CI runner. */
function describeQuestions({ questions = [], runId }: Outcome, reader: "person" | "model"): string[] {
  const lines = questions
    .slice(0, MAX_GROUPS)
    .flatMap(({ callId, question, schema }) => [
      ...`Question ${callId}: ${clip(question.trim(), 4000)}`
        .split(/\r\n?|\n/)
        .map((line, index) => (index > 0 ? `  | ${line}` : line)),
      `${reader === "model" ? "Only the user can answer" : "To answer"}: /workflow answer ${runId} ${callId} <${headline(describeAnswer(schema), 1100)}>`,
    ]);
  const more = questions.length - MAX_GROUPS;
  return more > 0 ? [...lines, `and ${count(more, "more question")}: /workflow status ${runId} --json`] : lines;
}

/** A dry run's findings are made up. */
function describeFindings({ findings, coverage, runId }: Outcome): string | undefined {
  if (!findings || !runId || findings.length + (coverage?.gaps.length ?? 0) === 0) return undefined;
  const gaps = coverage?.gaps.length ? `, with ${count(coverage.gaps.length, "gap")} in coverage` : "";
  const hasNews = inState(findings, "new", "fixed").length > 0;
  return `Findings: ${tallyOf(findings)}${gaps}.${hasNews ? ` To record them: /workflow findings accept ${runId}` : ""}`;
}

function describeWaitingSample({ sample, forecast, runId }: Outcome, reader: "person" | "model"): string[] {
  if (!sample || !forecast) return [];
  const how =
    reader === "model"
      ? `workflow_run with resumeFromRunId "${runId}", if the user agrees`
      : `/workflow resume ${runId}`;
  return [...describeSample(sample, forecast), `To run the other ${count(sample.of - sample.size, "item")}: ${how}`];
}

/** A plain apply takes only the merged ones. */
function describeChanges({ changes, runId }: Outcome): string[] {
  const { merged = [], apart = [] } = Object.groupBy(changes, ({ state }) => state);
  const sizeOf = (some: Outcome["changes"]) =>
    `${count(some.length, "change")} to ${count(new Set(some.flatMap(({ files }) => files)).size, "file")}`;
  return [
    ...(merged.length > 0
      ? [`Not in the checkout yet: ${sizeOf(merged)}. To review and apply: /workflow apply ${runId}`]
      : []),
    ...(apart.length > 0
      ? [`Kept out of the result: ${sizeOf(apart)}. To list them: /workflow worktrees ${runId}`]
      : []),
  ];
}

/** A resume would only meet the same conflicts. */
function describeConflicts({ changes, runId, runDir }: Outcome, reader: "person" | "model"): string[] {
  const conflicts = changes.filter(({ state }) => state === "conflict");
  const byHand = conflicts.flatMap(({ changeId, isResolvable }) => (isResolvable ? [] : `${changeId}.patch`));
  const who = reader === "model" ? "The user can have" : "To have";
  return [
    ...(conflicts.length > byHand.length
      ? [`${who} the agents resolve their conflicts: /workflow resolve ${runId}`]
      : []),
    ...(byHand.length > 0 ? [`To merge by hand: ${someOf(byHand)} in ${runDir}/changes`] : []),
  ];
}

export const describeDetached = ({ record: { name, runId, owner } }: RunView): string =>
  `Started the workflow ${name}, detached as process ${owner.pid}. Run: ${runId}\nTo follow it: /workflow wait ${runId}`;

/** A dry run's result looks like a real one, and may be long, so this stands on both sides of it. */
export const madeUpNote = ({ dryRun, result }: Outcome, where: "above" | "below"): string[] =>
  dryRun?.madeUpAnswers && result !== null
    ? [`The result ${where} rests on made-up answers. It says nothing about your project.`]
    : [];

export interface OutcomeLine {
  text: string;
  color?: "error" | "warning";
}

export const describeOutcome = (outcome: Outcome): string[] => linesOfOutcome(outcome).map(({ text }) => text);

export function linesOfOutcome(outcome: Outcome, reader: "person" | "model" = "person"): OutcomeLine[] {
  const { name, status, runId, error, failures, warnings, totalUsage: usage } = outcome;
  if (status === "refused") return [{ text: `The workflow was refused: ${error?.message}` }];
  const isAtSample = status === "waiting" && outcome.sample !== undefined;
  const verdict = isAtSample
    ? "has run its sample"
    : status === "completed" && failures.length > 0
      ? "completed with failures"
      : (STATUS_WORDS[status] ?? status);
  const spent = [`${tokens(totalTokens(usage))} tokens`, cost(usage)];
  const thisLaunch = usage.costUsd > outcome.usage.costUsd && `${dollars(outcome.usage.costUsd)} of it in this launch`;
  const {
    alike = [],
    cutOff = [],
    others = [],
  } = Object.groupBy(failures, ({ kind, message }) =>
    kind === "interrupted" || (kind === "cancelled" && status === "cancelled")
      ? "cutOff"
      : error?.message.includes(message)
        ? "alike"
        : "others",
  );
  const lost = others.map(({ label, message }) => ({ label, reason: headline(message, 400) }));
  const { dryRun, forecast } = outcome;
  const head =
    dryRun && forecast
      ? [
          `The dry run of ${name} ${verdict}. Nothing was spent or changed.`,
          joinFacts([
            describeCounts(outcome),
            count(dryRun.madeUpAnswers, "made-up answer"),
            duration(outcome.elapsedMs),
          ]),
          ...describeForecast(forecast).map(
            (line, index) => `${index === 0 ? "Forecast:" : "  |"} ${headline(line, 2000)}`,
          ),
        ]
      : [
          `The workflow ${name} ${verdict}. Run: ${runId}`,
          joinFacts([
            describeCounts(outcome),
            ...spent,
            thisLaunch,
            duration(outcome.elapsedMs),
            cacheSaving(outcome.cacheSavedUsd),
            economySaving(outcome.economySavedUsd),
          ]),
        ];
  const errors = [
    ...(error ? [`Error (${error.kind}): ${clip(error.message, 4000)}`] : []),
    ...(alike.length > 0 ? [`Failed for that reason: ${someOf(alike.map(({ label }) => label))}`] : []),
    ...(cutOff.length > 0 ? [`Not finished: ${someOf(cutOff.map(({ label }) => label))}`] : []),
    ...grouped(lost).map((line) => `Failed: ${line}`),
  ];
  const advice = [
    ...(isAtSample ? describeWaitingSample(outcome, reader) : []),
    ...describeQuestions(outcome, reader),
    describeFindings(outcome),
    ...describeChanges(outcome),
    ...describeConflicts(outcome, reader),
    nextStep(outcome, reader),
  ];
  return [
    ...head.map((text) => ({ text })),
    ...errors.map((text) => ({ text, color: "error" as const })),
    ...[...describeReuse(outcome), ...describeLive(outcome)].map((text) => ({ text })),
    ...warnings.map((warning) => ({ text: `Warning: ${warning}`, color: "warning" as const })),
    ...advice.flatMap((text) => (text === undefined ? [] : { text })),
    ...madeUpNote(outcome, "below").map((text) => ({ text, color: "warning" as const })),
  ];
}
