// Where the file system ignores letter case, a name finds a file that is spelt otherwise, and git sees no rename.
import { posix } from "node:path";
import { entriesOf, type GitOptions, git, inputOf } from "./git.ts";
import { childrenOf, existingFiles } from "./listing.ts";
import { foldersOf } from "./names.ts";

export const folded = (path: string): string => path.toLowerCase();

/** Those of the paths that are a file or a symlink. Of several names for one, the one that is spelt as on disk. */
export async function distinctFiles(top: string, candidates: readonly string[]): Promise<string[]> {
  const paths = await existingFiles(top, candidates);
  const spellings = Map.groupBy(paths, folded);
  const listed = new Map<string, Set<string>>();
  function isListed(path: string): boolean {
    const folder = posix.dirname(path).replace(/^\.$/, "");
    if (!listed.has(folder)) listed.set(folder, new Set(childrenOf(top, folder)));
    return listed.get(folder)?.has(path) === true;
  }
  const isAsOnDisk = (path: string) => [...foldersOf(path), path].every(isListed);
  return paths.filter((path) => {
    const alike = spellings.get(folded(path)) ?? [];
    return alike.length === 1 || isAsOnDisk(path) || !alike.some(isAsOnDisk);
  });
}

/** The files that the index has under another spelling: from the one on disk to the index's. */
export async function respelt(options: GitOptions): Promise<Map<string, string>> {
  const [indexed, others] = await Promise.all([
    git(["ls-files", "-z"], options),
    git(["-c", "core.ignorecase=false", "ls-files", "-z", "--others", "--exclude-standard"], options),
  ]);
  const spellings = new Map(entriesOf(indexed).map((path) => [folded(path), path]));
  const pairs = entriesOf(others).map((path) => [path, spellings.get(folded(path))]);
  return new Map(pairs.filter((pair): pair is [string, string] => pair[1] !== undefined));
}

/** Renames in the index what has been respelt since `before`. Gives whether there was any. */
export async function indexRespelt(options: GitOptions, before: ReadonlyMap<string, string>): Promise<boolean> {
  const renamed = [...(await respelt(options))].filter(([path]) => !before.has(path));
  if (renamed.length === 0) return false;
  const update = (flag: string, paths: string[]) =>
    git(["-c", "core.ignorecase=false", "update-index", flag, "-z", "--stdin"], { ...options, input: inputOf(paths) });
  await update("--force-remove", [...new Map(renamed).values()]);
  await update("--add", [...new Map(renamed).keys()]);
  return true;
}
