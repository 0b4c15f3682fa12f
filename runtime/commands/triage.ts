// The bodies of the `findings` commands.
import { join } from "node:path";
import { WorkflowError } from "../common/errors.ts";
import { inRepositoryOf } from "../common/paths.ts";
import { count, headline, someOf } from "../common/text.ts";
import { accept, BASELINE_FILE, dismissed, editBaseline, readBaseline, withTriage } from "../findings/baseline.ts";
import { byImportance, type Entry, type Finding, fromRoot, tallyOf } from "../findings/finding.ts";
import { redactorFor } from "../findings/redact.ts";
import { rootOf } from "../findings/repository.ts";
import { exitCodeOfFindings, outcomeOf } from "../store/outcome.ts";
import { indexRuns } from "../store/run-index.ts";
import { failOnOf } from "./flags.ts";
import type { Reply } from "./io.ts";
import { type ParsedLine, unquoted } from "./line.ts";
import { findRun, type Session } from "./session.ts";
import { storedReport } from "./stored-findings.ts";

/** Each has to be opened. An older run can be named. */
const RUNS_SEARCHED = 30;

/** The newest first. */
function* recentReports(session: Session) {
  const { agentDir, project } = session.places;
  const isOurs = inRepositoryOf(project);
  const ended = indexRuns(agentDir).filter(({ rawRecord }) => isOurs(rawRecord.project) && rawRecord.endedAt);
  for (const { runId } of ended.slice(0, RUNS_SEARCHED)) {
    const { findings, coverage } = outcomeOf(findRun(runId, session));
    if (findings && coverage) yield { runId, findings, coverage };
  }
}

function rowOf({ id, state, severity, file, line, title, dismissal }: Finding): string {
  const why = dismissal === undefined ? "" : ` (${state === "dismissed" ? "" : "was dismissed: "}${dismissal})`;
  return `${id}  ${state.padEnd(9)}  ${severity.padEnd(6)}  ${headline(`${file}:${line} ${title}${why}`, 400)}`;
}

export async function list({ words: [reference], flags }: ParsedLine, session: Session): Promise<Reply> {
  const failOn = failOnOf(flags);
  const entries = readBaseline(rootOf(session.places.project).top);
  const report = reference === undefined ? recentReports(session).next().value : storedReport(reference, session);
  if (!report && entries.length === 0)
    throw new WorkflowError("not_found", "No run of this project has reported findings yet.");
  const findings = withTriage(
    report ? fromRoot(report) : entries.map((entry) => ({ ...entry, state: "known" })),
    entries,
  ).sort(byImportance);
  const gaps = report?.coverage.gaps ?? [];
  const head = `${report ? `Run ${report.runId}` : BASELINE_FILE}: ${tallyOf(findings)}`;
  return {
    text: [head, ...findings.map(rowOf), ...gaps.map((gap) => `Not covered: ${headline(gap, 400)}`)].join("\n"),
    view: { runId: report?.runId ?? null, findings, gaps },
    ...(failOn && { exitCode: exitCodeOfFindings({ findings, coverage: report?.coverage }, failOn) }),
  };
}

export async function acceptRun({ words: [reference = "", ...ids] }: ParsedLine, session: Session): Promise<Reply> {
  const { top } = rootOf(session.places.project);
  const all = fromRoot(storedReport(reference, session));
  const unknown = ids.find((id) => !pick(id, all));
  if (unknown) throw new WorkflowError("not_found", `That run has no finding "${unknown}".`);
  const findings = ids.length > 0 ? ids.flatMap((id) => pick(id, all) ?? []) : all;
  const { added, removed } = await editBaseline(top, (entries) => accept(entries, findings));
  const path = join(top, BASELINE_FILE);
  return {
    text: `Recorded ${count(added, "new finding")} and removed ${removed} fixed. Commit ${path}`,
    view: { path, added, removed },
  };
}

/** By its id, or by a start of it that no other has. */
function pick<Found extends Entry>(typed: string, among: Iterable<Found>): Found | undefined {
  const start = typed.toLowerCase();
  const matches = start.length < 4 ? [] : [...among].filter(({ id }) => id.startsWith(start));
  if (matches.length <= 1) return matches[0];
  throw new WorkflowError(
    "usage",
    `"${typed}" could be any of ${someOf(matches.map(({ id }) => id))}. Type more of it.`,
  );
}

/** "a1b2" or "a1b2,c3d4". */
const idsIn = (word: string) =>
  [...new Set(word.split(",").map((id) => id.trim()))].filter((id, nth) => id || nth === 0);

const nameOf = ([first, ...others]: Entry[]) =>
  first && others.length === 0 ? `${first.id} at ${first.file}:${first.line}` : count(others.length + 1, "finding");

export async function dismiss(
  { words: [ids = ""], rest, flags, isSplit }: ParsedLine,
  session: Session,
): Promise<Reply> {
  const typed = (isSplit ? rest : unquoted(rest))?.trim();
  if (!typed) throw new WorkflowError("usage", "<reason> is missing. Your team and later verifiers will read it.");
  const reason = (await redactorFor(typed))(typed);
  const { top } = rootOf(session.places.project);
  const from = flags.get("from");
  const reports = from === undefined ? recentReports(session) : [storedReport(from, session)].values();
  const sources: Entry[][] = [readBaseline(top)];
  /** It opens one more run only if those so far lack the finding. */
  function find(id: string): Entry {
    for (let nth = 0; ; nth++) {
      const report = sources[nth] ? undefined : reports.next().value;
      if (report) sources.push(fromRoot(report));
      const found = pick(id, sources[nth] ?? []);
      if (found) return found;
      if (sources[nth]) continue;
      const advice = "For one from CI, download the run's outcome and add --from <file>.";
      throw new WorkflowError(
        "not_found",
        `There is no finding "${id}" in the baseline or in ${from ?? "the latest runs"}. ${advice}`,
      );
    }
  }
  const chosen = idsIn(ids).map((id) => dismissed(find(id), reason, top));
  await editBaseline(top, (entries) => {
    for (const entry of chosen) entries.set(entry.id, entry);
  });
  const path = join(top, BASELINE_FILE);
  return {
    text: `Dismissed ${nameOf(chosen)}, until ${chosen.length === 1 ? "its" : "their"} code changes. Commit ${path}`,
    view: { path, ids: chosen.map(({ id }) => id) },
  };
}

export async function reopen({ words: [ids = ""] }: ParsedLine, session: Session): Promise<Reply> {
  const { top } = rootOf(session.places.project);
  const baseline = readBaseline(top);
  const chosen = idsIn(ids).map((id) => {
    const found = pick(id, baseline);
    if (found?.dismissal !== undefined) return found;
    throw new WorkflowError("not_found", `The baseline has no dismissed finding "${id}".`);
  });
  await editBaseline(top, (entries) => {
    for (const entry of chosen) entries.set(entry.id, { ...entry, dismissal: undefined });
  });
  const path = join(top, BASELINE_FILE);
  return { text: `Reopened ${nameOf(chosen)}. Commit ${path}`, view: { path, ids: chosen.map(({ id }) => id) } };
}
