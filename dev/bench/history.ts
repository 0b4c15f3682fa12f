// A repository's last commits, an auditor that needs no model, and what git says became of each line.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";

const COMMITS = 50;

export const git = (cwd: string, ...args: string[]): string =>
  execaSync("git", ["-c", "core.quotePath=false", ...args], { cwd, maxBuffer: 2 ** 30 }).stdout;

/** The oldest first. Most commits of a mature project touch only documents and versions, and would prove nothing. */
export const commitsOf = (repository: string): string[] =>
  git(
    repository,
    "log",
    "--first-parent",
    "--format=%H",
    `-${COMMITS + 1}`,
    "--",
    ":(glob)*/**/*.js",
    ":(glob)*/**/*.ts",
  )
    .split("\n")
    .reverse();

/** Common lines, so that findings are dense, and many stand on copies of one line. */
const RULES = {
  crash: /\[0\]\.\w|\.at\(-1\)\.|\.parent\.parent\b|\.pop\(\)\./,
  logic: /\.length [-+] 1\b|\breturn (null|false);|\bmessageId: "\w+",$/,
  "error-handling": /\bcatch\b.*\{$|\bthrow new /,
  injection: /new RegExp\(|\bexec(Sync)?\(|JSON\.parse\(/,
};
const WORDS = ["may fail", "is unchecked", "can go wrong", "mishandles an edge", "trusts its input", "lacks a guard"];

const defectsIn = (text: string) =>
  text.split("\n").flatMap((quote, index) => {
    const kind = Object.entries(RULES).find(([, pattern]) => pattern.test(quote))?.[0];
    return kind ? { line: index + 1, kind, quote } : [];
  });

/** Seeded. Its words and severities vary, two line numbers in three are off by one, and one quote in three is missing. */
export function sloppyAuditor() {
  let state = 1;
  const below = (limit: number) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % limit;
  };
  return (text: string) => {
    const lastLine = text.replace(/\n$/, "").split("\n").length;
    return defectsIn(text).map(({ line, kind, quote }) => ({
      line: Math.min(Math.max(line + below(3) - 1, 1), lastLine),
      kind,
      severity: (["high", "medium", "low"] as const)[below(3)] ?? "low",
      title: `This code ${WORDS[below(WORDS.length)]} (${below(1e6)})`,
      // Only for the score: nothing compares details.
      detail: `${line}`,
      ...(below(3) > 0 && { quote }),
    }));
  };
}

/** For each file that differs, the lines that are new in it, and the text of all the lines that went. */
function changesBetween(checkout: string, from: string, to: string) {
  const added = new Map<string, Set<number>>();
  const removed = new Set<string>();
  let lines = new Set<number>();
  for (const row of git(checkout, "diff", "-U0", "-w", "-M", "--histogram", from, to).split("\n")) {
    const [, start, length = 1] = /^@@ -\S+ \+(\d+)(?:,(\d+))? @@/.exec(row) ?? [];
    if (row.startsWith("+++ b/"))
      lines = added.set(row.slice(6).trimEnd(), new Set()).get(row.slice(6).trimEnd()) ?? lines;
    else if (start) for (let step = 0; step < Number(length); step++) lines.add(Number(start) + step);
    else if (row.startsWith("-")) removed.add(row.slice(1).trim());
  }
  return { added, removed };
}

/** Findings against git's own account of a commit. */
export class Score {
  /** `moved` are known findings on a line that git shows as removed in one place and added in another. */
  readonly counts = { onUnchangedLines: 0, stayedKnown: 0, onAddedLines: 0, shownAsNew: 0, moved: 0 };
  readonly hidden: string[] = [];

  add(checkout: string, from: string, to: string, findings: { file: string; detail: string; state: string }[]): void {
    const { added, removed } = changesBetween(checkout, from, to);
    const { counts } = this;
    for (const { file, detail, state } of findings.filter((finding) => ["new", "known"].includes(finding.state))) {
      const textOfLine = () => readFileSync(join(checkout, file), "utf8").split("\n")[Number(detail) - 1] ?? "";
      const isAdded = added.get(file)?.has(Number(detail));
      counts[isAdded ? "onAddedLines" : "onUnchangedLines"]++;
      if (!isAdded) counts.stayedKnown += Number(state === "known");
      else if (state === "new") counts.shownAsNew++;
      else if (removed.has(textOfLine().trim())) counts.moved++;
      else this.hidden.push(`${to.slice(0, 9)} ${file}:${detail}`);
    }
  }
}
