import { count, duration, headline, localDate } from "../common/text.ts";
import type { Listing } from "../views/listing.ts";
import { isUnfinished, type RunRow } from "../views/runs.ts";
import type { Share, Spend } from "../views/spend.ts";
import { cost, printableLine } from "./text.ts";

/** Of each list but the days. --json has all. */
const MAX_SHARES = 10;
const MAX_DAYS = 31;

export function ago(time: string): string {
  const age = Math.max(1000, Date.now() - Date.parse(time));
  return `${age >= 48 * 3_600_000 ? `${Math.floor(age / 86_400_000)}d` : duration(age).replace(/(?<=[hm])\d+[ms]$/, "")} ago`;
}

const section = (title: string, lines: string[]) =>
  lines.length > 0 ? [[title, ...lines.map((line) => `  ${line}`)].join("\n")] : [];

function runLines(rows: RunRow[], { withProject = false } = {}): string[] {
  const widthOf = (textOf: (row: RunRow) => string) => Math.max(...rows.map((row) => textOf(row).length));
  const [statusWidth, costWidth] = [widthOf(({ status }) => status), widthOf(cost)];
  return rows.flatMap((row) => {
    const { runId, status, name, project, createdAt = "", questions = [], error } = row;
    const where = withProject ? `, in ${printableLine(project ?? "")}` : "";
    const rest = error ?? `${cost(row).padStart(costWidth)}  ${name}, ${ago(createdAt)}${where}`;
    const more = questions.length > 1 ? ` (and ${questions.length - 1} more)` : "";
    return [
      [runId, status.padEnd(statusWidth), rest].join("  "),
      ...questions
        .slice(0, 1)
        .map(({ callId, question }) => `  Asks "${question}"${more}. To answer: /workflow answer ${runId} ${callId}`),
    ];
  });
}

export function describeAllRuns(runs: RunRow[]): string {
  const headingOf = (row: RunRow) =>
    row.questions?.length ? "Waiting for you" : isUnfinished(row) ? "Going" : "Recent runs";
  const groups = Map.groupBy(runs, headingOf);
  const sections = (["Waiting for you", "Going", "Recent runs"] as const).flatMap((heading) =>
    section(heading, runLines(groups.get(heading) ?? [], { withProject: true })),
  );
  return sections.join("\n\n") || "No workflow has run yet.";
}

export function describeSpend(spend: Spend): string {
  const width = cost(spend).length + 2;
  function table<Row extends Share>(title: string, rows: Row[], nameOf: (row: Row) => string, left = "") {
    const lines = rows.map(
      (row) => `${cost(row).padStart(width)}  ${printableLine(nameOf(row))}, ${count(row.runs, "run")}`,
    );
    return section(title + left, lines);
  }
  const dearest = <Row extends Share>(title: string, rows: Row[], nameOf: (row: Row) => string) =>
    table(title, rows.slice(0, MAX_SHARES), nameOf, rows.length > MAX_SHARES ? ` (the dearest of ${rows.length})` : "");
  const { since, byDay, warnings } = spend;
  const when = since ? `since ${localDate(Date.parse(since))}` : "in all";
  const estimated =
    spend.estimatedUsd >= 0.0001 ? " An amount with ~ is estimated, as the provider did not report it." : "";
  return [
    `Workflows have cost ${cost(spend)} ${when}, in ${count(spend.runs, "run")}.${estimated}`,
    ...table(
      "By day",
      byDay.slice(-MAX_DAYS),
      ({ day }) => day,
      byDay.length > MAX_DAYS ? ` (the last of ${byDay.length})` : "",
    ),
    ...dearest("By project", spend.byProject, ({ project }) => project),
    ...dearest("By workflow", spend.byWorkflow, ({ workflow }) => workflow),
    ...dearest("By model", spend.byModel, ({ model }) => model),
    ...section("Warnings", warnings),
  ].join("\n\n");
}

export function describeLibrary({ workflows, skipped, runs, warnings }: Listing): string {
  const saved = workflows.flatMap(({ name, description, whenToUse, source, path, shadows }) => [
    `${name} (${source === "bundled" ? source : `${source}: ${path}`})`,
    `  ${headline(description, 300)}`,
    ...(whenToUse ? [`  When: ${headline(whenToUse, 300)}`] : []),
    ...shadows.map((shadowed) => `  Shadows ${shadowed}`),
  ]);
  return [
    ...section("Workflows", saved),
    ...section(
      "Skipped",
      skipped.map(({ reason }) => reason.split("\n")[0] ?? ""),
    ),
    ...section("Recent runs", runLines(runs)),
    ...section("Settings", warnings),
  ].join("\n\n");
}
