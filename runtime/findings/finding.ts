// What a finding is: as a script claims it, as the baseline keeps it, and as an outcome shows it.
import { type Static, type TObject, Type } from "typebox";

/** The worst first. */
export const SEVERITIES = ["high", "medium", "low"] as const;
export type Severity = (typeof SEVERITIES)[number];

/** In the order in which they are shown. */
export const STATES = ["new", "known", "dismissed", "fixed", "unknown"] as const;
export type State = (typeof STATES)[number];

export const Id = Type.String({ pattern: "^[0-9a-f]{10}$" });
const Kind = Type.String({ pattern: "^[^\\u0000-\\u001f]{1,100}$" });
/** anchor.ts gives its parts. */
const AnchorText = Type.String({ pattern: "^([0-9a-f]{0,24}:){6}[0-9]{1,9}:[0-9]{1,9}:q?$" });

const Described = {
  file: Type.String(),
  line: Type.Integer({ minimum: 1 }),
  severity: Type.Enum(SEVERITIES),
  title: Type.String(),
};

export const ClaimSchema = Type.Object({
  ...Described,
  kind: Type.Optional(Kind),
  detail: Type.Optional(Type.String()),
  /** The text of the line, which puts a wrong number right. It is never stored. */
  quote: Type.Optional(Type.String()),
  verdict: Type.Optional(Type.Enum(["confirmed", "unverified", "refuted", "dropped"])),
  reason: Type.Optional(Type.String()),
});
export type Claim = Static<typeof ClaimSchema>;

export const EntrySchema = Type.Object({
  id: Id,
  ...Described,
  kind: Kind,
  detail: Type.String(),
  /** Why a person dismissed it. */
  dismissal: Type.Optional(Type.String()),
  /** The workflow that found it, with its focus. No other is taken to have looked for it. */
  check: Type.String(),
  anchor: AnchorText,
});
export type Entry = Static<typeof EntrySchema>;

export const FindingSchema = Type.Object({
  ...EntrySchema.properties,
  state: Type.Enum(STATES),
  /** These two only if this run reported it. */
  verdict: Type.Optional(Type.Enum(["confirmed", "unverified"])),
  reason: Type.Optional(Type.String()),
  /** Only if it did not: whether the code that it is about is still the same. */
  isUnchanged: Type.Optional(Type.Boolean()),
});
export type Finding = Static<typeof FindingSchema>;

const CoverageSchema = Type.Object({
  /** The files in which a finding that is not reported is gone. */
  covered: Type.Array(Type.String()),
  gaps: Type.Array(Type.String()),
  /** Where the project lies in its repository: empty, or a path that ends with a slash. */
  prefix: Type.String(),
  commit: Type.Optional(Type.String({ pattern: "^[0-9a-f]{40,64}$" })),
});

/** What a run's reports add to its outcome. Paths start at the project. */
export const ReportSchema = Type.Object({ findings: Type.Array(FindingSchema), coverage: CoverageSchema });
export type Report = Static<typeof ReportSchema>;

const Paths = Type.Array(Type.String());
/** docs/reference/findings.md explains each. */
export const REPORT_OPTIONS = {
  covered: Paths,
  missed: Paths,
  leftOut: Paths,
  gaps: Type.Array(Type.String()),
  fixedIf: Type.Enum(["unreported", "changed", "never"]),
  revision: Type.String({ maxLength: 1000 }),
  focus: Type.String(),
  scope: Type.String(),
  draft: Type.Boolean(),
  format: Type.Enum(["json", "markdown", "sarif"]),
  title: Type.String(),
  verb: Type.String(),
  assessment: Type.String(),
};
export type ReportOptions = Partial<Static<TObject<typeof REPORT_OPTIONS>>>;

export type SetAside = Omit<Claim, "verdict"> & { verdict: "refuted" | "dropped" };

/** The `json` format. */
export interface Result extends Record<"findings" | "dismissed" | "fixed" | "unknown", Finding[]> {
  assessment?: string;
  refuted: SetAside[];
  dropped: SetAside[];
  coverage: { files: number; covered: number; gaps: string[]; missed: string[]; leftOut: string[] };
}

const byText = (a: string, b: string) => Number(a > b) - Number(a < b);
export const byPath = (a: Entry, b: Entry): number => byText(a.file, b.file) || byText(a.id, b.id);

export const byImportance = (a: Finding, b: Finding): number =>
  STATES.indexOf(a.state) - STATES.indexOf(b.state) ||
  SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
  byText(a.file, b.file) ||
  a.line - b.line;

export const inState = (findings: Finding[], ...states: State[]): Finding[] =>
  findings.filter(({ state }) => states.includes(state));

/** "1 new, 3 known". */
export function tallyOf(findings: Finding[]): string {
  const counts = STATES.map((state) => [inState(findings, state).length, state] as const);
  return counts.flatMap(([amount, state]) => (amount > 0 || state === "new" ? `${amount} ${state}` : [])).join(", ");
}

export const failing = (findings: Finding[], least: Severity): Finding[] =>
  inState(findings, "new").filter(({ severity }) => SEVERITIES.indexOf(severity) <= SEVERITIES.indexOf(least));

/** Several reports of one run as one. What one of them has found is not fixed because another lacks it. */
export function mergeReports(reports: Report[]): Report | undefined {
  const last = reports.at(-1);
  if (!last) return undefined;
  const ranked = reports.flatMap(({ findings }) => findings).sort(byImportance);
  const all = (key: "covered" | "gaps") => [...new Set(reports.flatMap(({ coverage }) => coverage[key]))];
  return {
    findings: [...Map.groupBy(ranked, ({ id }) => id).values()].flatMap((same) => same.slice(0, 1)),
    coverage: { ...last.coverage, covered: all("covered"), gaps: all("gaps") },
  };
}

/** With their paths from the repository's root, as the baseline has them. */
export const fromRoot = ({ findings, coverage }: Report): Finding[] =>
  findings.map((finding) => ({ ...finding, file: coverage.prefix + finding.file }));
