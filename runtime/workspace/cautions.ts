// What a person must know before an apply, and the diff does not tell them.
import { delimiter, isAbsolute } from "node:path";
import { isInside } from "../../policy/paths.ts";
import { isSearchPath } from "../../policy/shell-env.ts";
import type { FactOf } from "../store/events.ts";
import type { Site } from "./apply.ts";
import { MAX_DIRTY_LISTED } from "./base.ts";
import { entriesOf, git } from "./git.ts";
import { checkRoom } from "./landing.ts";
import type { Note } from "./layout.ts";
import { childrenOf, statsOf, typeOf } from "./listing.ts";
import { permissionsOf, plainPermissions } from "./modes.ts";
import { foldersOf, isWithin, pathFrom, shownName, someNames } from "./names.ts";
import type { Step, Trees } from "./trees.ts";
import { WORK_FOLDER_NAME } from "./work-folder.ts";

/** One line, or none. */
export const listed = (what: string, paths: string[]): string[] =>
  paths.length > 0 ? [`${what}: ${someNames(paths, 20)}`] : [];

/** The files with uncommitted work that the steps delete or put back as committed, as an agent's `git stash` does. */
export async function discardedBy(trees: Trees, steps: Step[], base: FactOf<"workspace_opened">): Promise<string[]> {
  if (base.dirty.length === 0) return [];
  const outcomes = new Map<string, string | undefined>();
  for (const { from, to } of steps)
    for (const { path, after } of await trees.changesBetween(from, to)) outcomes.set(path, after?.id);
  // The trees alone would also count a clean file that git converts, and all of a clean submodule.
  const dirty = new Set(base.dirty.map((path) => path.replace(/\/$/, "")));
  const isDirty = (path: string) => base.dirty.length === MAX_DIRTY_LISTED || isWithin(dirty, shownName(path));
  // The commit is gone if the user has rewritten and pruned it since, and then nothing is uncommitted against it.
  return (await trees.changesBetween(base.commit, base.tree).catch(() => []))
    .filter(({ path, before }) => outcomes.has(path) && [undefined, before?.id].includes(outcomes.get(path)))
    .filter(({ path, before, after }) => after && after.id !== before?.id && isDirty(path))
    .map(({ path }) => path);
}

/** What the checkout has in these folders that no agent had, so that none could take it along. */
async function strangersIn({ trees, checkout: { top } }: Site, base: string, vacated: string[]): Promise<string[]> {
  const stats = await statsOf(top, vacated);
  const present = vacated.filter((folder) => stats.get(folder)?.isDirectory());
  if (present.length === 0) return [];
  const had = entriesOf(await git(["ls-tree", "-r", "-t", "-z", "--name-only", base], trees.options()));
  const known = new Set([...had, ...vacated]);
  return present.flatMap((folder) => childrenOf(top, folder)).filter((path) => !known.has(path));
}

/** Where the landing differs from the diff, or from doing the same by hand. Throws if something is in its way. */
export async function describeLanding(site: Site, base: string, step: Step, { layout, vacated }: Note) {
  const { trees } = site;
  const { top } = site.checkout;
  const changes = await trees.changesBetween(step.from, step.to);
  await checkRoom(top, changes, layout);
  const changed = new Set(changes.map(({ path }) => path));
  const staying = (await strangersIn(site, base, vacated)).filter((path) => !changed.has(path));
  const written = new Set(changes.filter(({ after }) => after).map(({ path }) => path));
  const filled = new Set([...written].flatMap(foldersOf));
  const folders = layout.folders.filter((entry): entry is [string, number] => entry[1] !== null);
  const stats = await statsOf(top, [...written, ...[...layout.modes, ...folders].map(([path]) => path)]);
  const newFolders = folders.filter(([path]) => !stats.get(path)?.isDirectory() && !written.has(path));
  const isNews = ([path, mode]: [string, number]) => {
    const former = stats.get(path)?.mode ?? 0;
    if (typeOf(former) !== typeOf(mode))
      return (written.has(path) || filled.has(path)) && permissionsOf(mode) !== plainPermissions(mode);
    const isPlain = [former, mode].every((each) => permissionsOf(each) === plainPermissions(each));
    return permissionsOf(former) !== permissionsOf(mode) && !(isPlain && written.has(path));
  };
  const modes = [...layout.modes, ...newFolders].filter(isNews);
  return [
    ...listed("These stay, though their folder was moved or removed, as agents did not have them", staying),
    ...listed(
      "Permissions",
      modes.map(([path, mode]) => `${path} ${permissionsOf(mode).toString(8)}`),
    ),
    ...listed(
      "New empty folders",
      newFolders.map(([path]) => path).filter((path) => !filled.has(path)),
    ),
    ...listed(
      "These have hard links, which keep the old content",
      [...written].filter((path) => stats.get(path)?.isFile() && (stats.get(path)?.nlink ?? 1) > 1),
    ),
  ];
}

const literally = (text: string) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** The files and symlinks in which the step adds or removes a line that matches. */
async function matching(trees: Trees, { from, to }: Step, pattern: string): Promise<string[]> {
  const flags = ["-r", "-z", "--name-only", "--no-renames", "--diff-filter=d", `-G${pattern}`];
  return entriesOf(await git(["diff-tree", ...flags, from, to], trees.options()));
}

/** The files in which an agent wrote its worktree's path, where at home it would have been the checkout's. */
export async function namingWorktrees({ trees }: Site, step: Step): Promise<string[]> {
  return matching(trees, step, `[/\\\\](work|${WORK_FOLDER_NAME})[/\\\\]+w[0-9]+[/\\\\]+tree`);
}

/** The files and variables by which a command in a copy could load the checkout's code, and not the changed code. */
export async function waysBack({ trees, checkout: { top } }: Site, step: Step, env: Record<string, string>) {
  const empty = await git(["mktree"], { ...trees.options(), input: "" });
  const edge = "[^[:alnum:]._~-]";
  const files = await matching(trees, { from: empty, to: step.to }, `(^|${edge})${literally(top)}(${edge}|$)`);
  const changed = (await trees.changesBetween(step.from, step.to)).map(({ path }) => path);
  const leadsToChange = new Set(["", ...changed, ...changed.flatMap(foldersOf)]);
  const isWayBack = (entry: string) =>
    isAbsolute(entry) && isInside(top, entry) && leadsToChange.has(pathFrom(top, entry));
  const variables = Object.keys(env).filter(
    (name) => !isSearchPath(name) && env[name]?.split(delimiter).some(isWayBack),
  );
  return [...variables.map((name) => `$${name}`), ...files];
}
