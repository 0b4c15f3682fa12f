// A clean and smudge filter, as of git-crypt or LFS, stores other bytes than a file has on disk. An agent's git has no
// filter, since it would need the user's keys and programs. So what it checks out there is the stored bytes.
import { entriesOf, git, gitBytes, look } from "./git.ts";
import { type Step, SYMLINK, type TreeEntry, type Trees } from "./trees.ts";

/** A stored file as `git checkout` would write it at this path. */
export async function smudged(trees: Trees, top: string, path: string, { mode, id }: TreeEntry): Promise<TreeEntry> {
  if (mode === SYMLINK) return { mode, id };
  const { bytes } = await gitBytes(["cat-file", "--filters", `--path=${path}`, id], { cwd: top });
  return {
    mode,
    id: await git(["hash-object", "-w", "--no-filters", "--stdin"], { ...trees.options(), input: bytes }),
  };
}

/** The ids of all that the index and the history have had at these paths. */
async function storedAt(top: string, paths: string[]): Promise<Set<string>> {
  const input = `--\n${paths.filter((path) => !path.includes("\n")).join("\n")}\n`;
  const flags = ["--all", "--format=", "--raw", "--root", "--no-abbrev", "--no-renames", "--no-show-signature"];
  const [history, index] = await Promise.all([
    git(["--literal-pathspecs", "-c", "log.follow=false", "log", ...flags, "--stdin"], { cwd: top, input }),
    look(["ls-files", "-z", "--stage"], top),
  ]);
  const wanted = new Set(paths);
  const staged = entriesOf(index).filter((row) => wanted.has(row.slice(row.indexOf("\t") + 1)));
  return new Set([history, ...staged].join("\n").match(/\b[0-9a-f]{40,64}\b/g));
}

/** The steps, with each file that they would fill with its stored bytes as the user's own git would have written it. */
export async function withSmudgedFiles(trees: Trees, top: string, steps: Step[], filtered: string[]) {
  if (filtered.length === 0) return steps;
  const [isFiltered, stored] = [new Set(filtered), await storedAt(top, filtered)];
  const corrected: Step[] = [];
  for (const step of steps) {
    const entries = new Map<string, TreeEntry>();
    for (const { path, after } of await trees.changesBetween(step.from, step.to))
      if (after && isFiltered.has(path) && stored.has(after.id))
        entries.set(path, await smudged(trees, top, path, after));
    corrected.push({ from: step.from, to: await trees.withEntries(step.to, entries) });
  }
  return corrected;
}
