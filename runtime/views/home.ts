// Every project's runs, what they wait for a person to do, and what they have cost.
import { messageOf } from "../common/errors.ts";
import { count, headline, localDate } from "../common/text.ts";
import { type Finding, inState } from "../findings/finding.ts";
import { changeList } from "../store/changes.ts";
import type { RunView } from "../store/outcome.ts";
import { markOf, readReview } from "../store/review.ts";
import { watchRun } from "../store/run-reader.ts";
import type { Bill } from "../store/spending.ts";
import { isOpen } from "../store/state.ts";
import { reportOf, triaged } from "./findings.ts";
import { dollarsOf, glanceAtRun } from "./runs.ts";

export interface RunCard {
  runId: string;
  name: string;
  project: string;
  status: string;
  /** It is running, but no call can work. */
  isHeld: boolean;
  launchedAt: number;
  completed: number;
  total: number;
  failures: number;
  costUsd: number;
  /** Why it cannot be read. */
  problem?: string;
}

export interface Waiting extends Pick<RunCard, "runId" | "name" | "project"> {
  need: (typeof NEEDS)[number];
  text: string;
}

/** The most pressing first. */
const NEEDS = ["answer", "resume", "inspect", "triage", "review"] as const;

const STOPS: Record<string, string> = {
  paused: "It is paused",
  budget_exhausted: "It has reached its cap",
  interrupted: "It was interrupted",
};

/** All that the home page takes from one run. It holds until one of the run's files changes. */
export interface RunGlance {
  card: RunCard;
  needs: Pick<Waiting, "need" | "text">[];
  spending: HomeView["spending"];
  /** If it has reported any. They are read on first use, as only the latest run's count. */
  findings?: (() => Finding[]) | undefined;
}

export const spendingOf = ({ workflow, spent }: Pick<Bill, "workflow" | "spent">): HomeView["spending"] =>
  spent.map(({ at, costUsd }) => ({ day: localDate(at), name: workflow, costUsd }));

function changesToReview({ folder, state: { changes } }: RunView): number {
  const review = readReview(folder);
  const waits = ({ changeId, state }: ReturnType<typeof changeList>[number]) => {
    const change = changes.byId.get(changeId);
    return change && (state === "merged" || state === "conflict") && markOf(review, change) !== "leave";
  };
  return changeList(changes).filter(waits).length;
}

function findingsIn(dir: string): () => Finding[] {
  let findings: Finding[] | undefined;
  return () => {
    try {
      findings ??= reportOf(watchRun(dir))?.findings ?? [];
    } catch {
      // The run's own page says why.
      findings = [];
    }
    return findings;
  };
}

function triageNeedOf(findings: Finding[], project: string): RunGlance["needs"] {
  const news = inState(triaged(findings, project).findings, "new");
  const high = news.filter(({ severity }) => severity === "high").length;
  const text = count(news.length, "new finding") + (high > 0 ? `, ${high} of high severity` : "");
  return news.length > 0 ? [{ need: "triage", text }] : [];
}

export function glanceOf(runId: string, dir: string): RunGlance {
  const card: RunCard = {
    ...{ runId, name: runId, project: "", status: "unreadable", isHeld: false },
    ...{ launchedAt: 0, completed: 0, total: 0, failures: 0, costUsd: 0 },
  };
  try {
    const { record, totals, state } = glanceAtRun(dir);
    const { name, project, createdAt, continuedAt = createdAt } = record;
    const { status, error } = state ?? record;
    const launchedAt = Date.parse(continuedAt) || 0;
    const { costUsd } = dollarsOf(totals.spent);
    Object.assign(card, { name, project, status, launchedAt, costUsd, isHeld: Boolean(state?.waiting) }, totals.calls);
    const needs: RunGlance["needs"] = [];
    const [asked, ...others] = state?.questions.values() ?? [];
    const more = others.length > 0 ? ` (and ${others.length} more)` : "";
    if (asked) needs.push({ need: "answer", text: headline(asked.question, 200) + more });
    const stop = STOPS[status];
    if (stop) needs.push({ need: "resume", text: stop });
    if (status === "failed")
      needs.push({ need: "inspect", text: headline(error?.message.replaceAll(`${project}/`, "") ?? "", 200) });
    const toReview = !isOpen(status) && totals.hasUnappliedWork ? changesToReview(watchRun(dir)) : 0;
    if (toReview > 0) needs.push({ need: "review", text: `${count(toReview, "change")} to review and apply` });
    const findings = !isOpen(status) && totals.hasFindings ? findingsIn(dir) : undefined;
    return { card, needs, findings, spending: spendingOf({ workflow: name, spent: totals.spent }) };
  } catch (error) {
    return { card: { ...card, status: "unreadable", problem: messageOf(error) }, needs: [], spending: [] };
  }
}

export interface HomeView {
  /** The one that was launched last first. */
  runs: RunCard[];
  waiting: Waiting[];
  spending: { day: string; name: string; costUsd: number }[];
}

/** `removed` is the spending of the runs that have expired. */
export function homeViewOf(glances: RunGlance[], removed: HomeView["spending"]): HomeView {
  const latestFirst = glances.toSorted((a, b) => b.card.launchedAt - a.card.launchedAt);
  const [jobs, audits] = [new Set<string>(), new Set<string>()];
  const waiting = latestFirst.flatMap(({ card: { runId, name, project, status }, needs, findings }) => {
    // Once a workflow has run again in a project, it is the new run that says how things stand.
    const job = JSON.stringify([project, name]);
    const isOutdated = jobs.has(job) && status !== "paused";
    const standing = needs.filter(({ need }) => !isOutdated || need === "answer" || need === "review");
    if (findings && !audits.has(job)) standing.push(...triageNeedOf(findings(), project));
    jobs.add(job);
    if (findings) audits.add(job);
    return standing.map((need) => ({ runId, name, project, ...need }));
  });
  const parts = Map.groupBy(
    [...removed, ...glances.flatMap(({ spending }) => spending)],
    ({ day, name }) => `${day} ${name}`,
  );
  return {
    runs: latestFirst.map(({ card }) => card),
    waiting: waiting.sort((a, b) => NEEDS.indexOf(a.need) - NEEDS.indexOf(b.need)),
    spending: [...parts.values()].flatMap((same) =>
      same.slice(0, 1).map((first) => ({ ...first, costUsd: same.reduce((sum, { costUsd }) => sum + costUsd, 0) })),
    ),
  };
}
