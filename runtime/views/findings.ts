// A run's findings as they stand after people's triage, and the code that each is about.
import { join } from "node:path";
import { loadCeiling } from "../../policy/ceiling.ts";
import { isInside, realLocation } from "../../policy/paths.ts";
import { messageOf } from "../common/errors.ts";
import { MIB, readText } from "../common/files.ts";
import { clip } from "../common/text.ts";
import { Code, parseAnchor } from "../findings/anchor.ts";
import { readBaseline, withTriage } from "../findings/baseline.ts";
import { byImportance, type Finding, fromRoot, mergeReports, type Report } from "../findings/finding.ts";
import { redactorFor } from "../findings/redact.ts";
import { rootOf, textAt } from "../findings/repository.ts";
import { type Places, placesAt } from "../library/places.ts";
import type { RunView } from "../store/outcome.ts";
import { whyWithheld } from "../workspace/withheld.ts";

const LINES_AROUND = 7;
export const MAX_FILE_BYTES = 4 * MIB;
const MAX_LINE_LENGTH = 500;

/** As the run has left them, with their paths from the repository's root. */
export function reportOf({ folder, state }: RunView): Report | undefined {
  const report = mergeReports(state.reports.map((stored) => folder.get(stored) as Report));
  return report && { ...report, findings: fromRoot(report) };
}

/** A baseline that cannot be read hides no finding. */
export function triaged(findings: Finding[], project: string): { findings: Finding[]; problem?: string } {
  try {
    return { findings: withTriage(findings, readBaseline(rootOf(project).top)).sort(byImportance) };
  } catch (error) {
    return { findings, problem: messageOf(error) };
  }
}

export function findingsViewOf(run: RunView) {
  const report = reportOf(run);
  return (
    report && {
      ...triaged(report.findings, run.record.project),
      covered: report.coverage.covered.length,
      gaps: report.coverage.gaps,
    }
  );
}

export type Excerpt =
  { firstLine: number; line: number; lines: string[]; commit: string | undefined } | { why: string };

const linesOf = (code: Code, { anchor }: Finding) =>
  code.locate(parseAnchor(anchor)).map((place) => code.numberAt(place));
const around = ({ texts }: Code, line: number, reach: number) =>
  texts.slice(Math.max(0, line - 1 - reach), line + reach);

/** With their neighbours, as a finding's line may be off by one. */
export const secretLinesIn = (code: Code, secrets: Finding[]): string[] =>
  secrets.flatMap((finding) => linesOf(code, finding)).flatMap((line) => around(code, line, 1));

/** `secrets` are the file's findings of that kind. The lines around one finding may well hold another. */
async function excerptIn(
  text: string | undefined,
  finding: Finding,
  secrets: Finding[],
  commit?: string,
): Promise<Excerpt | undefined> {
  if (text === undefined) return undefined;
  const code = new Code(text);
  const [line] = linesOf(code, finding);
  if (line === undefined) return undefined;
  // A key that is many lines long is known only as a whole.
  const redact = await redactorFor(text, secretLinesIn(code, secrets).join("\n"));
  const lines = around(code, line, LINES_AROUND).map((raw) => clip(redact(raw).trimEnd(), MAX_LINE_LENGTH));
  return { firstLine: Math.max(1, line - LINES_AROUND), line, lines, commit };
}

/** Today's code if the line is still there, and else the run's commit's. A report is passed on, so it shows no secret. */
export async function excerptOf(
  finding: Finding,
  { findings, coverage: { commit } }: Report,
  project: string,
  places: Places,
): Promise<Excerpt> {
  try {
    const { top } = rootOf(project);
    const path = join(top, finding.file);
    if (!isInside(realLocation(top), realLocation(path))) return { why: "The file is outside the repository." };
    const withheld = await whyWithheld(path, "read", {
      root: project,
      files: loadCeiling(placesAt(project, places)).files,
    });
    if (withheld) return { why: `The file ${withheld}` };
    const secrets = findings.filter(({ file, kind }) => file === finding.file && kind === "secret");
    const found =
      (await excerptIn(readText(path, { maxBytes: MAX_FILE_BYTES }), finding, secrets)) ??
      (commit && (await excerptIn(await textAt(commit, finding.file, top), finding, secrets, commit)));
    return found || { why: "That line is no longer in the file." };
  } catch (error) {
    return { why: `The code cannot be shown. ${messageOf(error)}` };
  }
}

export function excerptViewOf(run: RunView, id: string, places: Places): Promise<Excerpt> | undefined {
  const report = reportOf(run);
  const finding = report?.findings.find((one) => one.id === id);
  return report && finding && excerptOf(finding, report, run.record.project, places);
}
