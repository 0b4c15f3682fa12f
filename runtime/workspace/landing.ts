// The only code that writes to the user's checkout. Each file changes by a rename, so it is always whole: old or new.
import { constants } from "node:fs";
import { chmod, copyFile, lstat, mkdir, mkdtemp, readlink, rename, rm, rmdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Type } from "typebox";
import { realLocation } from "../../policy/paths.ts";
import { sync } from "../common/durable.ts";
import { WorkflowError } from "../common/errors.ts";
import { writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { someOf } from "../common/text.ts";
import { existingFiles } from "./checkout.ts";
import { entriesOf, git } from "./git.ts";
import type { FileChange, TreeEntry, Trees } from "./trees.ts";
import { removeFolder } from "./worktree.ts";

/** One name for a folder's drafts, so that recovery can find one that a crash left. */
const draftBeside = (path: string) => join(dirname(path), ".pi-workflow-draft");
/** By path. A tree cannot say that a file was private, and an undo must not bring a key back readable by all. */
const removedModesFormat = new Format(Type.Array(Type.Tuple([Type.String(), Type.Integer()])));
const keyOf = (entry: TreeEntry | undefined) => entry && `${entry.mode} ${entry.id}`;

/** Each path's mode and content as it is on disk now. A missing file has no entry. */
async function entriesOnDisk(trees: Trees, top: string, changes: FileChange[]): Promise<Map<string, string>> {
  const tree = await trees.snapshot(
    top,
    await existingFiles(
      top,
      changes.map(({ path }) => path),
    ),
  );
  const rows = entriesOf(await git(["ls-tree", "-r", "-z", tree], trees.options()));
  return new Map(
    rows.map((row) => [row.slice(row.indexOf("\t") + 1), row.slice(0, row.indexOf("\t")).replace(" blob", "")]),
  );
}

const matches = (onDisk: string | undefined, entry: TreeEntry | undefined) => onDisk === keyOf(entry);

async function removeFile(top: string, path: string): Promise<void> {
  await rm(join(top, path));
  for (let folder = dirname(path); folder !== "."; folder = dirname(folder)) {
    if (
      !(await rmdir(join(top, folder)).then(
        () => true,
        () => false,
      ))
    )
      return;
  }
}

/** Notes the modes of the files that are about to be removed. Gives those of all that this run has removed. */
async function noteRemovedModes(trees: Trees, top: string, removed: FileChange[]): Promise<Map<string, number>> {
  const notes = join(trees.dir, "removed-modes.json");
  const modes = new Map(removedModesFormat.read(notes));
  for (const { path, before } of removed)
    if (before?.mode !== "120000") modes.set(path, (await lstat(join(top, path))).mode & 0o7777);
  if (removed.length > 0) writeJson(notes, [...modes]);
  return modes;
}

async function placeFile(top: string, { path, before, after }: FileChange, staged: string, formerMode?: number) {
  const target = join(top, path);
  if (realLocation(dirname(target)) !== dirname(target))
    throw new WorkflowError("conflict", `${dirname(target)} is behind a symlink.`);
  await mkdir(dirname(target), { recursive: true });
  const draft = draftBeside(target);
  await rm(draft, { force: true });
  if (after?.mode === "120000") {
    await symlink(await readlink(staged), draft);
  } else {
    await copyFile(staged, draft, constants.COPYFILE_FICLONE);
    await sync(draft);
    // git knows only the executable bit. Who else may read the file stays as the user had it.
    const kept = before && before.mode !== "120000" ? (await lstat(target)).mode & 0o7777 : formerMode;
    const executable = after?.mode === "100755";
    if (kept !== undefined) {
      const isRight = before ? before.mode === after?.mode : executable === Boolean(kept & 0o100);
      await chmod(draft, isRight ? kept : executable ? kept | ((kept & 0o444) >> 2) : kept & ~0o111);
    }
  }
  await rename(draft, target);
}

export async function writeChanges(trees: Trees, top: string, changes: FileChange[]): Promise<void> {
  const staging = await mkdtemp(join(trees.dir, "landing-"));
  const written = changes.filter(({ after }) => after);
  try {
    await trees.withIndex(staging, async (options) => {
      const input = written.map(({ path, after }) => `${keyOf(after)}\t${path}\0`).join("");
      await git(["update-index", "-z", "--index-info"], { ...options, input });
      await git(["checkout-index", "--all"], options);
    });
    // Deletions first: a file may be giving its name to a folder.
    const removed = changes.filter(({ after }) => !after);
    const modes = await noteRemovedModes(trees, top, removed);
    for (const { path } of removed) await removeFile(top, path);
    for (const change of written) {
      await placeFile(top, change, join(staging, change.path), modes.get(change.path)).catch((error) => {
        if (!["EISDIR", "EEXIST", "ENOTDIR", "ENOTEMPTY"].includes(error.code)) throw error;
        throw new WorkflowError("conflict", `Something that git does not track is in the way of ${change.path}.`);
      });
    }
  } finally {
    await removeFolder(staging);
  }
}

/** Puts back the files that a landing had changed. One that the user has edited since is left alone. */
export async function rollBack(trees: Trees, top: string, from: string, to: string): Promise<void> {
  const reversed = await trees.changesBetween(to, from);
  for (const { path } of reversed) await rm(draftBeside(join(top, path)), { force: true }).catch(() => {});
  const onDisk = await entriesOnDisk(trees, top, reversed);
  await writeChanges(
    trees,
    top,
    reversed.filter(({ path, before }) => matches(onDisk.get(path), before)),
  );
}

/** Throws, with nothing written, if a file that would change is not as it is in `from`. */
export async function checkUntouched(trees: Trees, top: string, changes: FileChange[]): Promise<void> {
  const onDisk = await entriesOnDisk(trees, top, changes);
  const touched = changes.filter(({ path, before }) => !matches(onDisk.get(path), before)).map(({ path }) => path);
  if (touched.length > 0)
    throw new WorkflowError("conflict", `${someOf(touched)} changed meanwhile. Nothing was written; try again.`);
}
