// Which paths a script's globs name.
import { Minimatch } from "minimatch";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { isTooSlow, runWithin } from "../common/time-limit.ts";

const MATCH_TIMEOUT_MS = 2000;
const OPTIONS = { dot: true, nocomment: true, nonegate: true, noext: true };

/** The path, and each folder that it is in. */
export const selfAndFolders = (path: string): string[] =>
  path.split("/").map((_name, index, names) => names.slice(0, names.length - index).join("/"));

/** A pattern also names the file or folder that it spells, as "app/[id]" does, and a folder means all below it. */
function matcherOf(patterns: string[]): (path: string) => boolean {
  const spelled = new Set(patterns);
  const globs = patterns.filter((pattern) => /[*?[{\\]/.test(pattern)).map((glob) => new Minimatch(glob, OPTIONS));
  return (path) =>
    spelled.has(".") || selfAndFolders(path).some((name) => spelled.has(name)) || globs.some((one) => one.match(path));
}

function select(paths: string[], patterns: string[]): string[] {
  const barred = patterns.filter((pattern) => pattern.startsWith("!")).map((pattern) => pattern.slice(1));
  const wanted = patterns.filter((pattern) => !pattern.startsWith("!"));
  const [isWanted, isBarred] = [
    matcherOf(wanted.length === 0 && barred.length > 0 ? ["."] : wanted),
    matcherOf(barred),
  ];
  return paths.filter((path) => isWanted(path) && !isBarred(path));
}

export function pathsMatching(paths: string[], patterns: string[]): string[] {
  try {
    return runWithin(MATCH_TIMEOUT_MS, () => select(paths, patterns));
  } catch (error) {
    const why = isTooSlow(error) ? `they take over ${MATCH_TIMEOUT_MS / 1000} seconds` : messageOf(error);
    throw new WorkflowError("invalid_call", `The patterns of files cannot be matched: ${why}.`, { cause: error });
  }
}
