// The only code that writes to the user's checkout. Each file changes by a rename, so it is always whole: old or new.
import { constants, createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { join, posix } from "node:path";
import { sync } from "../common/durable.ts";
import { WorkflowError } from "../common/errors.ts";
import { copyWithAttributes } from "./attributes.ts";
import { entriesOf, git } from "./git.ts";
import type { Layout } from "./layout.ts";
import { distinctFiles, folded } from "./letter-case.ts";
import { childrenOf, existingFiles, isFile, statsOf, typeOf } from "./listing.ts";
import { permissionsOf, withExecutable } from "./modes.ts";
import { foldersOf, isWithin, onDisk, someNames } from "./names.ts";
import { removeFolder } from "./removal.ts";
import { EXECUTABLE, type FileChange, type Step, SYMLINK, type TreeEntry, type Trees } from "./trees.ts";

/** One name for a folder's drafts, so that recovery can find one that a crash left. */
const draftBeside = (path: string) => posix.join(posix.dirname(path), ".pi-workflow-draft");
const keyOf = (entry: TreeEntry | undefined) => entry && `${entry.mode} ${entry.id}`;
const pathsOf = (changes: FileChange[]) => changes.map(({ path }) => path);
const deepestFirst = (paths: Iterable<string>) => [...paths].sort((a, b) => b.length - a.length);
const lstatOf = (top: string, path: string) => fs.lstat(onDisk(top, path)).catch(() => undefined);

const inTheWay = (paths: string[], outcome = "") =>
  new WorkflowError("conflict", `Something that git does not track is in the way of ${someNames(paths)}.${outcome}`);

/** Tells whether a change's file is, on disk now, as the change expects to find it. */
async function expectedOnDisk(trees: Trees, top: string, changes: FileChange[]) {
  const tree = await trees.snapshot(top, await distinctFiles(top, pathsOf(changes)));
  const rows = entriesOf(await git(["ls-tree", "-r", "-z", tree], trees.options()));
  const keys = new Map(
    rows.map((row) => [row.slice(row.indexOf("\t") + 1), row.slice(0, row.indexOf("\t")).replace(" blob", "")]),
  );
  return ({ path, before }: FileChange) => keys.get(path) === keyOf(before);
}

/** The folders that must exist afterwards, the outermost first, and those that go if they are empty. */
function planFolders(changes: FileChange[], layout: Layout) {
  const written = new Set(pathsOf(changes.filter(({ after }) => after)));
  const kept = layout.folders.filter(([path, mode]) => mode !== null && !isWithin(written, path)).map(([path]) => path);
  const needed = new Set([...[...written].flatMap(foldersOf), ...kept.flatMap((path) => foldersOf(`${path}/`))]);
  const emptied = pathsOf(changes.filter(({ after }) => !after)).flatMap(foldersOf);
  const going = [...emptied, ...layout.folders.map(([path]) => path)].filter((path) => !needed.has(path));
  return { needed, going: new Set(going) };
}

/** Throws if something is where a file or folder must go. */
export async function checkRoom(top: string, changes: FileChange[], layout: Layout): Promise<void> {
  const { needed, going } = planFolders(changes, layout);
  const written = pathsOf(changes.filter(({ after }) => after));
  const removed = new Set(pathsOf(changes.filter(({ after }) => !after)));
  const stats = await statsOf(top, [...written, ...needed, ...going]);
  const isFolder = (path: string) => stats.get(path)?.isDirectory();
  const staying = [...going]
    .filter(isFolder)
    .flatMap((folder) => childrenOf(top, folder))
    .filter((path) => !removed.has(path) && !(going.has(path) && isFolder(path)));
  const held = new Set(staying.flatMap(foldersOf));
  const blocked = [
    ...written.filter((path) => isFolder(path) && (held.has(path) || !going.has(path))),
    ...[...needed].filter((path) => stats.has(path) && !isFolder(path) && !removed.has(path)),
  ];
  if (blocked.length > 0) throw inTheWay(blocked, " Nothing was changed.");
}

/** A set-id bit stays with what has it, and no agent gives one. */
const withSpecialBits = (mode: number, former = 0) => permissionsOf(mode) | (former & 0o7000);

/** What a file is made from. */
interface Parts {
  /** The folder that has its content. */
  staging: string;
  /** The mode that an agent gave it. */
  given: number | undefined;
  /** A copy of the file that it was before a move. */
  moved: string | undefined;
}

async function placeFile(top: string, { path, before, after }: FileChange, { staging, given, moved }: Parts) {
  const [staged, draft] = [onDisk(staging, path), onDisk(top, draftBeside(path))];
  const former = await lstatOf(top, path);
  if (former?.isDirectory()) throw inTheWay([path]);
  await fs.rm(draft, { force: true });
  if (after?.mode === SYMLINK) {
    await fs.symlink(await fs.readlink(staged, "buffer"), draft);
  } else {
    const kept = former?.isFile() ? former.mode : undefined;
    const known = (isFile(given) ? given : kept) ?? (await fs.lstat(staged)).mode;
    const isTracked = after?.mode === EXECUTABLE || before?.mode === EXECUTABLE;
    const mode = isTracked ? withExecutable(known, after?.mode === EXECUTABLE) : known;
    // The copy starts with the permissions of its source, and a key must not be readable even for a moment.
    await fs.chmod(staged, permissionsOf(mode) | 0o600);
    const original = former?.isFile() ? join(top, path) : moved;
    if (original) {
      await copyWithAttributes(original, join(top, draftBeside(path)));
      await fs.chmod(draft, 0o600);
      await fs.writeFile(draft, createReadStream(staged));
    } else await fs.copyFile(staged, draft, constants.COPYFILE_FICLONE);
    await sync(join(top, draftBeside(path)));
    // Only root can give a file away, and it is root who would otherwise take it from its owner.
    if (former) await fs.chown(draft, former.uid, former.gid).catch(() => {});
    await fs.chmod(draft, withSpecialBits(mode, kept));
  }
  await fs.rename(draft, onDisk(top, path));
}

/** Gives the modes that the new folders get once they are filled. */
async function makeFolders(top: string, needed: Set<string>, layout: Layout): Promise<Map<string, number>> {
  const [given, made] = [new Map(layout.folders), new Map<string, number>()];
  for (const path of needed) {
    const [stats, mode] = [await lstatOf(top, path), given.get(path)];
    if (stats?.isDirectory()) continue;
    if (stats) throw inTheWay([path]);
    await fs.mkdir(onDisk(top, path), mode ? permissionsOf(mode) | 0o700 : undefined);
    if (mode) made.set(path, mode);
  }
  return made;
}

async function setModes(top: string, modes: Map<string, number>): Promise<void> {
  const stats = await statsOf(top, [...modes.keys()]);
  for (const path of deepestFirst(modes.keys())) {
    const [mode = 0, former = 0] = [modes.get(path), stats.get(path)?.mode];
    if (typeOf(mode) === typeOf(former) && permissionsOf(mode) !== permissionsOf(former))
      await fs.chmod(onDisk(top, path), withSpecialBits(mode, former));
  }
}

/** Copies the files that move into `folder`, for their attributes. Gives the copies by the paths that they move to. */
async function setAside(top: string, renames: [source: string, target: string][], folder: string) {
  const stats = await statsOf(top, [...new Map(renames).keys()]);
  const copies = new Map<string, string>();
  for (const [source, target] of renames.filter(([source]) => stats.get(source)?.isFile())) {
    const copy = join(folder, String(copies.size));
    await copyWithAttributes(join(top, source), copy);
    copies.set(target, copy);
  }
  return copies;
}

/** Where letter case does not count, a folder that ignored files have kept would keep its old spelling too. */
async function respellFolders(top: string, changes: FileChange[]): Promise<void> {
  const removed = new Map(changes.filter(({ after }) => !after).map(({ path }) => [folded(path), path]));
  const spellings = new Map<string, string>();
  for (const { path } of changes.filter(({ after }) => after))
    for (const [depth, old] of foldersOf(removed.get(folded(path)) ?? "").entries())
      spellings.set(old, foldersOf(path)[depth] ?? old);
  for (const [old, folder] of spellings) {
    const [one, other] = [await lstatOf(top, old), await lstatOf(top, folder)];
    const isOneFolder = one?.isDirectory() && other && !childrenOf(top, posix.dirname(folder)).some(isNamed(folder));
    if (isOneFolder) await fs.rename(onDisk(top, old), onDisk(top, folder));
  }
}

const isNamed = (path: string) => (other: string) => posix.basename(other) === posix.basename(path);

/** `changes` are those of the step, or some of them. */
export async function writeChanges(trees: Trees, top: string, step: Step, changes: FileChange[], layout: Layout) {
  const scratch = await fs.mkdtemp(join(trees.dir, "landing-"));
  const staging = join(scratch, "files");
  const written = changes.filter(({ after }) => after);
  const { needed, going } = planFolders(changes, layout);
  const modes = new Map(layout.modes);
  try {
    await fs.mkdir(staging);
    await trees.writeFiles(staging, written);
    const mayMove = written.length < changes.length && written.some(({ before }) => !before);
    const moved = await setAside(top, mayMove ? await trees.renames(step.from, step.to) : [], scratch);
    // Deletions first: a file may be giving its name to a folder.
    for (const { path, after } of changes) if (!after) await fs.unlink(onDisk(top, path));
    const present = await statsOf(top, [...going]);
    for (const path of deepestFirst(going))
      if (present.get(path)?.isDirectory()) await fs.rmdir(onDisk(top, path)).catch(() => {});
    await respellFolders(top, changes);
    const made = await makeFolders(top, needed, layout);
    for (const change of written) {
      await placeFile(top, change, { staging, given: modes.get(change.path), moved: moved.get(change.path) });
      modes.delete(change.path);
    }
    await setModes(top, made);
    await setModes(top, modes);
  } finally {
    await removeFolder(scratch);
  }
}

/** Puts back the files that a landing had changed. One that the user has edited since is left alone. */
export async function rollBack(trees: Trees, top: string, from: string, to: string, inverse: Layout): Promise<void> {
  const reversed = await trees.changesBetween(to, from);
  for (const draft of await existingFiles(top, [...new Set(pathsOf(reversed).map(draftBeside))]))
    await fs.unlink(onDisk(top, draft));
  const landed = reversed.filter(await expectedOnDisk(trees, top, reversed));
  await writeChanges(trees, top, { from: to, to: from }, landed, inverse);
}

/** Throws, with nothing written, if a file that would change is not as it is in `from`. */
export async function checkUntouched(trees: Trees, top: string, changes: FileChange[]): Promise<void> {
  const isExpected = await expectedOnDisk(trees, top, changes);
  const touched = pathsOf(changes.filter((change) => !isExpected(change)));
  if (touched.length > 0)
    throw new WorkflowError("conflict", `${someNames(touched, 5)} changed meanwhile. Nothing was written; try again.`);
}
