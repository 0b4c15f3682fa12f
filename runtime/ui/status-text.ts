import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { totalTokens } from "../agents/usage.ts";
import { duration, localTime } from "../common/text.ts";
import { billOf, type RunView } from "../store/outcome.ts";
import { projectionOf } from "../store/projection.ts";
import { elapsedMs, isOpen, type PhaseState, type RunState, type Tally } from "../store/state.ts";
import { clock, cost, dollars, joinFacts, tokens } from "./text.ts";

const MAX_PHASES = 20;
const MAX_RUNNING = 5;

export const endedCount = ({ total, queued, running, waiting }: Tally): number => total - queued - running - waiting;
const lostCount = (tally: Tally): number => endedCount(tally) - tally.completed;

/** One of a run's totals. A narrow screen drops the tokens first, and the cost last. */
interface Vital {
  text: string;
  color: ThemeColor;
  measure?: "tokens" | "cost" | undefined;
}

export const textOf = ({ text }: { text: string }): string => text;

/** "41/60", "1 failed", "2 skipped". Queued calls count in the total, and what was stopped is not said to have failed. */
export const countsOf = ({ tally, failures }: RunState): string[] => countsIn(tally, failures.length).map(textOf);

function countsIn(tally: Tally, losses: number): Vital[] {
  const stopped = { skipped: tally.skipped, cancelled: tally.cancelled, "over budget": tally.budget_exhausted };
  const failed = Object.values(stopped).reduce((rest, amount) => rest - amount, losses);
  const lost = (amounts: Record<string, number>, color: ThemeColor) =>
    Object.entries(amounts).flatMap(([what, amount]) => (amount > 0 ? { text: `${amount} ${what}`, color } : []));
  return [
    { text: `${endedCount(tally)}/${tally.total}`, color: "muted" },
    ...lost({ failed }, "error"),
    ...lost(stopped, "warning"),
  ];
}

/** A run that waits is still `running` to programs. To a person it is not. */
export const statusWord = ({ status, waiting }: RunState): string =>
  waiting && status === "running" ? "waiting" : status.replace("_", " ");

/** The time comes first, as a narrow screen cuts the end. */
export function describeWait({ reason, until, isDeadline }: NonNullable<RunState["waiting"]>): string {
  const end = until === undefined ? "" : ` until ${localTime(until)}${isDeadline ? " at the latest" : ""}`;
  return `Waiting${end}: ${reason}`;
}

function describeProjection(state: RunState): string {
  const projected = projectionOf(state);
  return projected === undefined ? "" : `heading for ${dollars(projected)}`;
}

/** "running 1m12s", "41/60", "1 failed", "312k tokens", "$0.84 of $2.00". */
export function vitalsOf(state: RunState, now: number): Vital[] {
  const { budget } = state;
  const usage = billOf(state);
  const of = (limit: number | undefined, show: (amount: number) => string) =>
    limit === undefined ? "" : ` of ${show(limit)}`;
  const muted = (text: string, measure?: Vital["measure"]): Vital[] =>
    text ? [{ text, color: "muted", measure }] : [];
  const output = `${tokens(Math.max(usage.output, state.usage.output + state.replayedOutput))}${of(budget.outputTokens, tokens)} output`;
  return [
    { text: `${statusWord(state)} ${clock(elapsedMs(state, now))}`, color: statusColor(state) },
    ...countsIn(state.tally, state.failures.length),
    ...muted(`${tokens(totalTokens(usage))}${of(budget.maxTokens, tokens)} tokens`, "tokens"),
    ...muted(budget.outputTokens === undefined ? "" : output, "tokens"),
    ...muted(`${cost(usage)}${of(budget.maxCostUsd, dollars)}`, "cost"),
    ...muted(describeProjection(state)),
  ];
}

export const MARK_COLORS = { "·": "dim", "▶": "accent", "✗": "error", "✓": "success" } as const;

export function statusColor({
  status,
  failures,
  waiting,
}: {
  status: string;
  failures: unknown[];
  waiting?: unknown;
}): ThemeColor {
  if (waiting) return "warning";
  if (status === "failed") return "error";
  if (status === "running" || status === "queued") return "accent";
  return status === "completed" && failures.length === 0 ? "success" : "warning";
}

export function phaseMark({ tally, hasBegun }: Pick<PhaseState, "tally" | "hasBegun">): "·" | "▶" | "✗" | "✓" {
  if (endedCount(tally) < tally.total) return "▶";
  return lostCount(tally) > 0 ? "✗" : hasBegun ? "✓" : "·";
}

export function phaseName(state: RunState, { workflow, title }: PhaseState): string {
  return [state.children.get(workflow)?.name, title].filter(Boolean).join(" › ") || "Agents";
}

export function describeProgress({ state, record }: RunView): string[] {
  const phases = [...state.phases.values()].slice(0, MAX_PHASES).map((phase) => {
    const counts = countsIn(phase.tally, lostCount(phase.tally)).map(textOf);
    return `${phaseMark(phase)} ${phaseName(state, phase)} ${joinFacts(counts)}`;
  });
  if (!isOpen(state.status)) return phases;
  const running = [...state.running].slice(0, MAX_RUNNING).map(({ callId, label, note, notedAt = Date.now() }) => {
    const forMs = Date.now() - notedAt;
    return `● ${joinFacts([`${callId} ${label}`, note, note !== "" && forMs >= 1000 && duration(forMs)])}`;
  });
  const owner =
    record.owner.pid === process.pid ? [] : [`It belongs to pi process ${record.owner.pid} on ${record.owner.host}.`];
  const wait = state.waiting ? [describeWait(state.waiting)] : [];
  const projection = describeProjection(state);
  return [
    ...wait,
    ...(projection ? [`It is ${projection}.`] : []),
    ...phases,
    ...running,
    ...state.logs.slice(-3).map(({ message }) => `Log: ${message}`),
    ...owner,
  ];
}
