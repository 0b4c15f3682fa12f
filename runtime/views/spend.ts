// Dollars over all of the user's projects: of live runs, stored ones, and those that have been removed.
import { messageOf } from "../common/errors.ts";
import { localDate } from "../common/text.ts";
import { SPENT_PERIOD_MS } from "../store/record.ts";
import { runDirsIn, unfinishedLaunchesIn } from "../store/run-index.ts";
import { type Bill, billsOfRemovedRuns } from "../store/spending.ts";
import { dollarsOf, glanceAtRun } from "./runs.ts";

export interface Share {
  costUsd: number;
  /** What providers did not report. It is not part of `costUsd`. */
  estimatedUsd: number;
  runs: number;
}

export interface Spend extends Share {
  /** An ISO time, or null for all time. */
  since: string | null;
  /** The days are local ones, in order. The other lists have the dearest first. */
  byDay: (Share & { day: string })[];
  byProject: (Share & { project: string })[];
  byWorkflow: (Share & { workflow: string })[];
  byModel: (Share & { model: string })[];
  /** What could not be counted. */
  warnings: string[];
}

/** Throws if the run cannot be read. */
function billOfRun(dir: string): Bill {
  const { record, totals } = glanceAtRun(dir);
  return { runId: record.runId, project: record.project, workflow: record.name, spent: totals.spent };
}

export function spendOf(agentDir: string, since?: number): Spend {
  const { bills, problems: warnings } = billsOfRemovedRuns(agentDir);
  const launching = new Set(unfinishedLaunchesIn(agentDir));
  for (const { runId, dir } of runDirsIn(agentDir)) {
    try {
      if (!launching.has(dir)) bills.set(runId, billOfRun(dir));
    } catch (error) {
      if (!bills.has(runId)) warnings.push(`The run ${runId} is not counted. ${messageOf(error)}`);
    }
  }
  const parts = [...bills.values()].flatMap(({ spent, ...run }) =>
    spent
      .filter(({ at }) => since === undefined || at + SPENT_PERIOD_MS > since)
      .map((part) => ({ ...run, ...part, day: localDate(part.at) })),
  );
  const shareOf = (some: typeof parts): Share => ({
    ...dollarsOf(some),
    runs: new Set(some.map(({ runId }) => runId)).size,
  });
  const by = <Key extends "day" | "project" | "workflow" | "model">(key: Key) =>
    [...Map.groupBy(parts, (part): string => part[key])]
      .map(([name, some]) => ({ ...({ [key]: name } as Record<Key, string>), ...shareOf(some) }))
      .sort((a, b) => b.costUsd + b.estimatedUsd - a.costUsd - a.estimatedUsd);
  return {
    since: since === undefined ? null : new Date(since).toISOString(),
    ...shareOf(parts),
    byDay: by("day").sort((a, b) => a.day.localeCompare(b.day)),
    byProject: by("project"),
    byWorkflow: by("workflow"),
    byModel: by("model"),
    warnings,
  };
}
