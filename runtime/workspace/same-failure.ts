// Whether two runs of one command have failed in the same way, whenever and wherever they ran.
import { stripVTControlCharacters } from "node:util";
import { TAIL_LENGTH } from "../agents/executor.ts";
import { movePaths } from "../common/paths.ts";

export interface FailedRun {
  output: string;
  /** The worktree that it ran in. */
  top: string;
}

/** What differs from run to run: dates, clocks, durations, process ids, addresses and temporary folders. */
const INCIDENTAL = new RegExp(
  [
    /\b\d{4}-\d\d-\d\d[T ]\d\d[:_]\d\d[:_]\d\d(?:[.,_]\d+)?/,
    /(?<![\w:])\d{1,2}:\d\d(?::\d\d(?:\.\d+)?|\.\d+)/,
    /(?<![\w.])(?:\d+(?:[.,]\d+)? ?(?:[nuµm]?s|m|h|secs?|mins?|(?:milli)?seconds?|minutes?)(?![a-z]) ?)+/,
    /\b(?:duration(?:_ms)?|elapsed|pid)"?[:= ]+[\d.]+/,
    /\(node:\d+\)/,
    /\b0x[\da-f]{8,}/,
    /(?<=\/(?:tmp|T)\/)[\w.-]+/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gi",
);
/** Test runners show a test's time only if it was slow. */
const EMPTIED_BRACKETS = /[([]\s*[)\]]/g;

function linesOf({ output, top }: FailedRun): string[] {
  return movePaths(stripVTControlCharacters(output), top, ".")
    .split("\n")
    .map((line) => line.replace(INCIDENTAL, "").replace(EMPTIED_BRACKETS, "").replace(/\s+/g, " ").trim())
    .filter(Boolean);
}

/** The order of lines does not count, as tests that run at once end in any order. */
export function isSameFailure(one: FailedRun, other: FailedRun): boolean {
  const [a, b] = [linesOf(one), linesOf(other)];
  // Long outputs have lost their starts, and not at the same place.
  const isCut = Math.min(one.output.length, other.output.length) >= TAIL_LENGTH;
  const start = isCut ? -Math.max(2, Math.min(a.length, b.length) - 1) : 0;
  return a.slice(start).sort().join("\n") === b.slice(start).sort().join("\n");
}
