// agent.report(): a script's claims, placed in the code and compared with the baseline.
import { relative, resolve, sep } from "node:path";
import { isInside } from "../../policy/paths.ts";
import { someOf } from "../common/text.ts";
import type { Sources } from "../workspace/sources.ts";
import { Code } from "./anchor.ts";
import { readBaseline } from "./baseline.ts";
import { compare, Known, type Placed, type Search } from "./compare.ts";
import { type Claim, inState, type Report, type ReportOptions, type Result, type SetAside } from "./finding.ts";
import { toMarkdown } from "./markdown.ts";
import { redactorFor } from "./redact.ts";
import { commitOf, headOf, rootOf, textAt } from "./repository.ts";
import { toSarif } from "./sarif.ts";

const FILES_IN_MEMORY = 16;

type Version = { prefix: string; commit: string | undefined; head: string | undefined };
type Told = Claim & Required<Pick<Claim, "kind" | "detail" | "verdict">>;

const toldOf = ({ line, severity, kind, title, detail, quote, verdict, reason }: Claim, file: string): Told => ({
  ...{ file, line, severity, kind: kind?.trim().toLowerCase() || "other", title, detail: detail ?? "" },
  ...(quote !== undefined && { quote }),
  verdict: verdict ?? "unverified",
  ...(reason !== undefined && { reason }),
});

/** The claims about one file, without their quotes and without the text of any secret. */
async function redactorOf(claims: Told[], code: Code | undefined): Promise<(claim: Told) => Told> {
  const around = ({ line }: Told, reach: number) =>
    code?.texts.slice(Math.max(0, line - 1 - reach), line + reach) ?? [];
  const words = claims.flatMap(({ title, detail, reason, quote }) => [title, detail, reason, quote]);
  const flagged = claims
    .filter(({ kind }) => kind === "secret")
    .flatMap((claim) => [claim.quote, ...around(claim, claim.quote ? 0 : 1)]);
  const redact = await redactorFor([words, code?.texts].flat().join("\n"), flagged.join("\n"));
  return ({ quote: _quote, ...claim }) => ({
    ...claim,
    ...{ title: redact(claim.title), detail: redact(claim.detail) },
    ...(claim.reason !== undefined && { reason: redact(claim.reason) }),
  });
}

/** Gives the claims that stand, file by file, and adds the others to `aside`. */
async function* placeAll(claims: Told[], codeOf: Search["codeOf"], isDraft: boolean, aside: SetAside[]) {
  for (const [file, told] of Map.groupBy(claims, (claim) => claim.file)) {
    const code = await codeOf(file);
    const located = told.map((claim) => {
      const place = claim.quote === undefined ? undefined : code?.placeOfQuote(claim.quote, claim.line);
      return { claim: code && place !== undefined ? { ...claim, line: code.numberAt(place) } : claim, place };
    });
    const distinct = new Map(located.map((one) => [`${one.claim.line} ${one.claim.kind} ${one.claim.title}`, one]));
    const sorted = [...distinct.values()].sort((a, b) => a.claim.line - b.claim.line);
    const redact = isDraft
      ? undefined
      : await redactorOf(
          sorted.map(({ claim }) => claim),
          code,
        );
    const placed: Placed[] = [];
    for (const { claim: said, place } of sorted) {
      const claim = redact?.(said) ?? said;
      const { verdict } = claim;
      if (!code || claim.line > code.texts.length) aside.push({ ...claim, verdict: "dropped" });
      else if (verdict === "refuted" || verdict === "dropped") aside.push({ ...claim, verdict });
      else
        placed.push({
          claim: { ...claim, verdict },
          code,
          place: place ?? code.placeOf(claim.line),
          isQuoted: place !== undefined,
        });
    }
    if (placed.length > 0) yield [file, placed] as [string, Placed[]];
  }
}

/** One run's reports. The baseline is read once, so that a triage in the meantime cannot split a run's view of it. */
export class Reporter {
  readonly #project: string;
  #opened: Promise<{ prefix: string; head: string | undefined; known: Known }> | undefined;
  readonly #commits = new Map<string, Promise<string>>();

  constructor(project: string) {
    this.#project = project;
  }

  /** `value` is for the script. `report` is for the outcome, and a draft has none. */
  async report(workflow: string, claims: Claim[], options: ReportOptions, sources: Sources) {
    this.#opened ??= this.#open();
    const { prefix, head, known } = await this.#opened;
    const { draft = false, fixedIf = "changed", leftOut = [], focus, revision } = options;
    const commit = revision === undefined ? undefined : await this.#commitOf(revision);
    const withheld = new Set<string>();
    const codeOf = this.#codeReader({ prefix, commit, head }, sources, withheld);
    const { covered, missed, gaps } = await this.#coverageOf(options, sources);

    const aside: SetAside[] = [];
    const told = claims.flatMap((claim) => {
      const path = this.#inProject(claim.file);
      if (path === undefined) aside.push({ ...toldOf(claim, claim.file), verdict: "dropped" });
      return path === undefined ? [] : toldOf(claim, prefix + path);
    });
    const check = focus ? `${workflow}: ${focus}` : workflow;
    const files = draft && options.covered ? [...covered].map((path) => prefix + path) : [...known.byFile.keys()];
    const expected = files.flatMap((file) => known.byFile.get(file) ?? []).filter((entry) => entry.check === check);
    const compared = await compare(placeAll(told, codeOf, draft, aside), known, expected, {
      check,
      codeOf,
      // A file that is gone may live on under the name of one that was missed.
      wouldFind: ({ file }, { hasFile, isUnchanged }) =>
        fixedIf !== "never" &&
        !(fixedIf === "changed" && isUnchanged) &&
        (hasFile
          ? covered.has(file.slice(prefix.length))
          : missed.length === 0 && covered.size > 0 && !withheld.has(file)),
    });

    const fromProject = <T extends { file: string }>(one: T): T =>
      one.file.startsWith(prefix) ? { ...one, file: one.file.slice(prefix.length) } : one;
    const findings = compared.map(fromProject);
    const assessment = options.assessment && (await redactorFor(options.assessment))(options.assessment);
    const result: Result = {
      findings: inState(findings, "new", "known"),
      ...(assessment && { assessment }),
      dismissed: inState(findings, "dismissed"),
      fixed: inState(findings, "fixed"),
      unknown: inState(findings, "unknown"),
      refuted: aside.filter(({ verdict }) => verdict === "refuted").map(fromProject),
      dropped: aside.filter(({ verdict }) => verdict === "dropped").map(fromProject),
      coverage: { files: covered.size + missed.length, covered: covered.size, gaps, missed, leftOut },
    };
    if (draft) return { value: result };
    const coverage = { covered: fixedIf === "never" ? [] : [...covered], gaps, prefix, commit: commit ?? head };
    const report: Report = { findings, coverage };
    const { format, title = workflow, verb = "Covered" } = options;
    if (format === "markdown") return { value: toMarkdown(result, { title, verb, focus }), report };
    if (format === "sarif")
      return { value: toSarif(result, { workflow, prefix, focus, scope: options.scope }), report };
    return { value: result, report };
  }

  async #open() {
    const { top, prefix } = rootOf(this.#project);
    return {
      prefix,
      head: await headOf(this.#project),
      known: new Known(readBaseline(top).filter(({ file }) => file.startsWith(prefix))),
    };
  }

  /** An agent that cannot read its file tends to say that it found nothing there. */
  async #coverageOf({ covered: claimed = [], missed = [], gaps = [], draft }: ReportOptions, sources: Sources) {
    const covered = new Set(claimed.flatMap((path) => this.#inProject(path) ?? []));
    for (const path of missed) covered.delete(this.#inProject(path) ?? "");
    const unread: string[] = [];
    for (const path of draft ? [] : covered) if (await sources.isUnreadable(path)) unread.push(path);
    for (const path of unread) covered.delete(path);
    const told = gaps.length === 0 && missed.length > 0 ? [`Missed ${someOf(missed)}`] : gaps;
    const own = unread.length > 0 ? [`Binary, UTF-16 or without read permission: ${someOf(unread)}`] : [];
    return { covered, missed: [...missed, ...unread], gaps: [...told, ...own] };
  }

  #commitOf(revision: string): Promise<string> {
    const commit = this.#commits.get(revision) ?? commitOf(revision, this.#project);
    this.#commits.set(revision, commit);
    return commit;
  }

  #inProject(path: string): string | undefined {
    const project = this.#project;
    const absolute = resolve(project, path.replaceAll("\0", ""));
    return (isInside(project, absolute) && relative(project, absolute).replaceAll(sep, "/")) || undefined;
  }

  /** A file that the script may not read is as good as absent: its lines' hashes would tell of its text. */
  #codeReader({ prefix, commit, head }: Version, sources: Sources, withheld: Set<string>): Search["codeOf"] {
    const isCheckedOut = commit === undefined || commit === head;
    const recent = new Map<string, Code | undefined>();
    return async (file) => {
      if (recent.has(file)) return recent.get(file);
      const path = this.#inProject(file.slice(prefix.length));
      const isOpen = path !== undefined && (await sources.mayRead(path));
      if (!isOpen) withheld.add(file);
      const committed = isOpen && commit ? await textAt(commit, path, this.#project) : undefined;
      // No commit has the files of a submodule.
      const text = committed ?? (isOpen && isCheckedOut ? await sources.read(path) : undefined);
      if (recent.size >= FILES_IN_MEMORY) recent.delete(recent.keys().next().value as string);
      return recent.set(file, text === undefined ? undefined : new Code(text)).get(file);
    };
  }
}
