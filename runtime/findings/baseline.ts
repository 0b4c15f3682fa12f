// .pi/workflow-findings.json: what a team has seen and what it has dismissed. Its paths start at the repository's root.
import { mkdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { Type } from "typebox";
import { isInside } from "../../policy/paths.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { readText, writeAtomic, writing } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { withLock } from "../common/lock.ts";
import { Code, parseAnchor, textOfAnchor } from "./anchor.ts";
import { byPath, type Entry, EntrySchema, type Finding } from "./finding.ts";

export const BASELINE_FILE = ".pi/workflow-findings.json";
const VERSION = 1;

const format = new Format(Type.Object({ schemaVersion: Type.Literal(VERSION), findings: Type.Array(EntrySchema) }));
const CONFLICT = /^<{7}.*\r?\n([\s\S]*?)(?:^\|{7}[\s\S]*?)?^={7}\r?\n([\s\S]*?)^>{7}.*(?:\r?\n)?/gm;

function parseSide(text: string, where: string): Entry[] {
  let value: { schemaVersion?: unknown } | null;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new WorkflowError("invalid_file", `${where} is not valid JSON: ${messageOf(error)}`);
  }
  if (Number(value?.schemaVersion) > VERSION)
    throw new WorkflowError(
      "invalid_file",
      `${where} is from a newer release of pi-workflow-runtime. Update this one.`,
    );
  return format.parse(value, "invalid_file", where).findings;
}

/** Two branches that each add a finding at one spot conflict in git, but not in meaning: both sides are kept. */
function parseBaseline(text: string | undefined, where: string): Entry[] {
  if (!text?.trim()) return [];
  const sides = new Set(["$1", "$2"].map((side) => text.replace(CONFLICT, side)));
  const byId = Map.groupBy(
    [...sides].flatMap((side) => parseSide(side, where)),
    ({ id }) => id,
  );
  return [...byId.values()].flatMap(
    (same) => same.find(({ dismissal }) => dismissal !== undefined) ?? same.slice(0, 1),
  );
}

export function readBaseline(top: string): Entry[] {
  const path = join(top, BASELINE_FILE);
  return parseBaseline(readText(path), path);
}

/** In a fixed order. The dismissal stands next to the anchor, so that git never merges it onto code that it did not judge. */
const entryOf = ({ id, file, line, severity, kind, title, detail, dismissal, check, anchor }: Entry): Entry => ({
  ...{ id, file, line, severity, kind, title, detail, check },
  ...(dismissal !== undefined && { dismissal }),
  anchor,
});

/** `edit` changes the entries, by id, in place. */
export function editBaseline<T>(top: string, edit: (entries: Map<string, Entry>) => T): Promise<T> {
  const path = join(top, BASELINE_FILE);
  // The folder is the team's, where the lock would make it private.
  writing(path, () => mkdirSync(dirname(path), { recursive: true }));
  return withLock(path, () => {
    const entries = new Map(readBaseline(top).map((entry) => [entry.id, entry]));
    const result = edit(entries);
    const findings = [...entries.values()].map(entryOf).sort(byPath);
    writeAtomic(path, `${JSON.stringify({ schemaVersion: VERSION, findings }, null, 2)}\n`, 0o666);
    return result;
  });
}

const judgeTheSame = (a: Entry, b: Entry) => parseAnchor(a.anchor).judged === parseAnchor(b.anchor).judged;

/** An entry keeps its first words, and its line until its code changes, so that the file's diff shows only news. */
export function accept(entries: Map<string, Entry>, findings: Finding[]): { added: number; removed: number } {
  const counts = { added: 0, removed: 0 };
  for (const finding of findings) {
    const { id, state, file, line, anchor } = finding;
    const entry = entries.get(id);
    if (state === "fixed") counts.removed += Number(entries.delete(id));
    else if (finding.verdict === undefined) continue;
    else if (!entry || (state === "new" && entry.dismissal === finding.dismissal && !judgeTheSame(entry, finding))) {
      entries.set(id, { ...finding, dismissal: state === "dismissed" ? finding.dismissal : undefined });
      counts.added++;
    } else if (entry.dismissal === undefined || judgeTheSame(entry, finding)) {
      if (entry.file !== file || entry.anchor !== anchor) entries.set(id, { ...entry, file, line, anchor });
    }
  }
  return counts;
}

/** Whoever dismisses a finding has read today's code, which may have changed around it since it was found. */
export function dismissed(entry: Entry, dismissal: string, top: string): Entry {
  const path = join(top, entry.file);
  const isThere = isInside(top, path) && statSync(path, { throwIfNoEntry: false })?.isFile();
  const code = isThere ? new Code(readFileSync(path, "utf8")) : undefined;
  const old = parseAnchor(entry.anchor);
  const [place] = code?.locate(old) ?? [];
  if (!code || place === undefined) return { ...entry, dismissal };
  const anchor = textOfAnchor({ ...code.anchorAt(place), isQuoted: old.isQuoted });
  return { ...entry, dismissal, line: code.numberAt(place), anchor };
}

/** A run's findings, with what people have decided since. */
export function withTriage(findings: Finding[], entries: Entry[]): Finding[] {
  const byId = new Map(entries.map((entry) => [entry.id, entry]));
  return findings.map((finding) => {
    const entry = byId.get(finding.id);
    if (!entry || finding.state === "fixed") return finding;
    const { dismissal: _earlier, ...rest } = finding;
    if (entry.dismissal === undefined) return { ...rest, state: finding.state === "unknown" ? "unknown" : "known" };
    const holds = entry.dismissal !== finding.dismissal || judgeTheSame(entry, finding);
    return holds ? { ...rest, state: "dismissed", dismissal: entry.dismissal } : finding;
  });
}
