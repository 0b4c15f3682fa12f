import { count, duration, headline, someOf } from "../common/text.ts";
import type { Agreement } from "../compare/agreement.ts";
import type { ComparedRun, Comparison, Difference } from "../views/comparison.ts";
import { dollars, printableLine } from "./text.ts";

const MAX_FIELDS = 30;
const MAX_DIFFERENCES = 10;
const MAX_FAILURES = 3;
const VALUE_LENGTH = 100;
const LEAD_LENGTH = 30;

function aligned(rows: string[][]): string[] {
  const widths = rows[0]?.map((_cell, place) => Math.max(...rows.map((row) => row[place]?.length ?? 0))) ?? [];
  return rows.map((row) =>
    row
      .map((cell, place) => cell.padEnd(widths[place] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

/** Never rounded up to 100%, which would say that nothing differs. */
const percent = (share: number | null) =>
  `${share === 1 ? 100 : Math.min(99.9, Math.round((share ?? 0) * 1000) / 10)}%`;

export const agreementText = ({ equal, pairs, share, low, high }: Agreement) => [
  `${equal.toLocaleString("en-US")} of ${pairs.toLocaleString("en-US")}`,
  `${percent(share)} (${percent(low)} to ${percent(high)})`,
];

/** Two long texts often start alike, and their starts would then show no difference. */
function aroundFirstDifference([first = "", second = ""]: string[]): string[] {
  let at = 0;
  while (at < first.length && first[at] === second[at]) at++;
  const isSeenFromStart = at <= VALUE_LENGTH - LEAD_LENGTH;
  return [first, second].map((text) =>
    headline(isSeenFromStart ? text : `…${text.slice(at - LEAD_LENGTH).toWellFormed()}`, VALUE_LENGTH),
  );
}

function describeDifference({ label, id, fields, values }: Difference, runs: ComparedRun[]): string[] {
  const textOf = (value: unknown) => {
    const tops = new Set(fields.map((field) => field.split(".")[0]));
    const part = Object.entries(Object(value)).filter(([key]) => tops.has(key) || fields.includes(key));
    return JSON.stringify(fields.length > 0 ? Object.fromEntries(part) : (value ?? null));
  };
  const shown = aroundFirstDifference(values.map(textOf));
  const title = `- ${headline(label, VALUE_LENGTH)}${id === undefined ? "" : `, id ${headline(String(id), 40)}`}`;
  return [title, ...runs.map(({ runId }, nth) => `    ${runId}: ${shown[nth]}`)];
}

const more = (total: number, shown: number) => (total > shown ? [`And ${total - shown} more, in --json.`] : []);

function describeOwnFindings({ runId, ownFindings }: ComparedRun): string[] {
  if (ownFindings.length === 0) return [];
  return [
    `Findings that only ${runId} has`,
    ...ownFindings
      .slice(0, MAX_DIFFERENCES)
      .map(({ severity, file, line, title }) => headline(`- ${severity} ${file}:${line} ${title}`, 160)),
    ...more(ownFindings.length, MAX_DIFFERENCES),
  ];
}

export function describeComparison(comparison: Comparison): string {
  const { runs, pairs, unanswered, fields, differences } = comparison;
  const row = (title: string, cell: (run: ComparedRun) => string) => [title, ...runs.map(cell)];
  const isPaidElsewhere = runs.some(({ costUsd, pairedCostUsd }) => dollars(costUsd) !== dollars(pairedCostUsd));
  const hasPhases = new Set(fields.map(({ phase }) => phase)).size > 1;
  const sections = [
    aligned([
      row("Run", ({ runId }) => runId ?? ""),
      row("Workflow", ({ name, status }) => `${headline(name ?? "", 40)}, ${status}`),
      row("Models", ({ models }) => someOf(models, 2)),
      row("Agents", ({ agents }) => String(agents)),
      row("Failures", ({ failures }) => String(failures.length)),
      row("Cost", ({ costUsd }) => dollars(costUsd)),
      ...(isPaidElsewhere ? [row("Paired answers cost", ({ pairedCostUsd }) => dollars(pairedCostUsd))] : []),
      row("Time", ({ elapsedMs }) => duration(elapsedMs)),
    ]),
    pairs === 0
      ? ["No item has an answer in both runs."]
      : [
          "Agreement, with its 95% confidence interval. It does not say which run is right.",
          ...aligned([
            ["Whole answers", ...agreementText(comparison)],
            ...fields
              .slice(0, MAX_FIELDS)
              .map((each) => [
                headline(`${hasPhases && each.phase ? `${each.phase}: ` : ""}${each.field}`, 50),
                ...agreementText(each),
              ]),
          ]),
          ...more(fields.length, MAX_FIELDS),
        ],
    [
      ...(unanswered > 0 ? [`Left out: ${count(unanswered, "pair")} of calls that lack an answer.`] : []),
      ...runs.flatMap(({ runId, unpaired, failures }) => [
        ...(unpaired.length > 0
          ? [`Only in ${runId}: ${someOf(unpaired.map(({ label }) => headline(label, 60)))}`]
          : []),
        ...failures
          .slice(0, MAX_FAILURES)
          .map(({ label, message }) => `Failed in ${runId}: ${headline(`${label}: ${message}`, 160)}`),
      ]),
    ],
    ...runs.map(describeOwnFindings),
    differences.length > 0
      ? [
          "Answers that differ",
          ...differences.slice(0, MAX_DIFFERENCES).flatMap((difference) => describeDifference(difference, runs)),
          ...more(differences.length, MAX_DIFFERENCES),
        ]
      : [],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(printableLine).join("\n"))
    .join("\n\n");
}
