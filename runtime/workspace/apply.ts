// Taking a run's changes into the checkout, and back out: all of it or nothing.
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { Type } from "typebox";
import { failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { writeJson } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { sha256 } from "../common/hash.ts";
import { withLock } from "../common/lock.ts";
import { someOf } from "../common/text.ts";
import type { Fact } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { amendRun, openRun } from "../store/stored-run.ts";
import { type Checkout, listFiles, skippedFiles } from "./checkout.ts";
import { git } from "./git.ts";
import { checkRoom, checkUntouched, rollBack, writeChanges } from "./landing.ts";
import { syncLanded, syncWayBack } from "./landing-syncs.ts";
import { inverseOf, type Layout, LayoutSchema } from "./layout.ts";
import { asFileMode, ModesSchema } from "./modes.ts";
import { pathFrom, shownName, someNames } from "./names.ts";
import { borrowObjects, objectsDirOf } from "./repositories.ts";
import { type Step, Trees } from "./trees.ts";
import { type FileBounds, whyDenied, withheldAmong } from "./withheld.ts";

/** A run's changes, and the checkout that they are for. */
export interface Site {
  folder: RunFolder;
  trees: Trees;
  checkout: Checkout;
  agentDir: string;
  /** The policy's worktree.copy. */
  copied: string[];
  bounds: FileBounds;
}

const LEAVE_OUT = "Leave that change out with --except.";

const Tree = Type.String({ pattern: "^[0-9a-f]+$" });
/** It exists while files are being written. A landing that is whole has its line after `journalLength`. */
const intentFormat = new Format(
  Type.Object({
    top: Type.String(),
    from: Tree,
    to: Tree,
    journalLength: Type.Integer(),
    inverse: Type.Optional(LayoutSchema),
  }),
);
const layoutFormat = new Format(LayoutSchema);
const modesFormat = new Format(ModesSchema);

export function treesOf(folder: RunFolder, checkout: Checkout): Trees {
  borrowObjects(folder.changesDir, objectsDirOf(checkout));
  return new Trees(folder.changesDir);
}

export async function pathsOf(trees: Trees, steps: Step[]): Promise<string[]> {
  const paths = new Set<string>();
  for (const { from, to } of steps) for (const { path } of await trees.changesBetween(from, to)) paths.add(path);
  return [...paths];
}

/** A run borrows the repository's objects, and `git gc` may have pruned some since. The patches need none. */
export async function readDiff(trees: Trees, steps: Step[]): Promise<string> {
  try {
    let diff = "";
    for (const { from, to } of steps) diff += (await trees.patch(from, to, { isBinary: false })).toString();
    return diff;
  } catch (error) {
    const wayOut = `Nothing was changed. git apply takes the patches in ${trees.dir}`;
    throw new WorkflowError("workspace", `The run's snapshot cannot be read (${messageOf(error)}). ${wayOut}`, {
      cause: error,
    });
  }
}

/** A touched one stays only if the run has its content already, as when its agents wrote it. */
async function withoutWithheld({ trees, checkout: { top }, bounds }: Site, files: string[], touched: string[]) {
  const withheld = new Set(await withheldAmong(top, files, bounds));
  for (const path of touched.filter((each) => withheld.delete(each))) {
    const id = await git(["hash-object", "--no-filters", "--", join(top, path)], trees.options());
    if (await git(["cat-file", "-t", id], { ...trees.options(), accept: [128] })) continue;
    const why = "which is secret or denied, so agents did not have it";
    throw new WorkflowError(
      "conflict",
      `A change would replace your ${shownName(path)}, ${why}. Nothing was changed. ${LEAVE_OUT}`,
    );
  }
  return files.filter((path) => !withheld.has(path));
}

/** A command can write where the file tools refuse to. */
export async function checkNoneDenied({ checkout: { top }, bounds }: Site, touched: string[]): Promise<void> {
  for (const path of touched) {
    const why = await whyDenied([pathFrom(bounds.root, join(top, path))], "write", bounds);
    if (why) throw new WorkflowError("policy_denied", `${shownName(path)} ${why} Nothing was changed. ${LEAVE_OUT}`);
  }
}

/** The checkout as it is now. The touched files are part of it even if they are ignored, so none is overwritten unseen. */
export async function snapshotFor(site: Site, touched: string[]): Promise<string> {
  const { trees, checkout, agentDir, copied } = site;
  const files = await withoutWithheld(site, await listFiles(checkout, agentDir, copied, touched), touched);
  // To an agent such a file was new. Written here, it would replace what is committed, unseen.
  const [skipped, present] = [new Set(await skippedFiles(checkout)), new Set(files)];
  const outside = touched.filter((path) => skipped.has(path) && !present.has(path));
  if (outside.length > 0)
    throw new WorkflowError(
      "conflict",
      `Your sparse checkout leaves out ${someNames(outside)}. Nothing was changed. Widen it with git sparse-checkout add.`,
    );
  return trees.snapshot(checkout.top, files);
}

export class MergeConflict extends WorkflowError {
  /** Which of the steps it was. */
  readonly index: number;
  readonly files: string[];

  constructor(index: number, files: string[], { dir }: Trees) {
    super("conflict", `There is a conflict in ${someOf(files, 10)}. Nothing was changed. The patches are in ${dir}`);
    this.index = index;
    this.files = files;
  }
}

/**
 * The same steps, one after the other from this tree. One that conflicts goes in with the next that builds on it, which
 * may take the clashing edit back. Throws a MergeConflict.
 */
export async function replayOn(trees: Trees, start: string, steps: Step[]): Promise<Step[]> {
  const replayed: Step[] = [];
  let held: { from: string; conflict: MergeConflict } | undefined;
  for (const [index, { from, to }] of steps.entries()) {
    const tree = replayed.at(-1)?.to ?? start;
    const merge = await trees.merge(held?.from ?? from, tree, to);
    if ("conflicts" in merge) held ??= { from, conflict: new MergeConflict(index, merge.conflicts, trees) };
    else held = undefined;
    if (held && steps[index + 1]?.from !== to) throw held.conflict;
    replayed.push({ from: tree, to: "tree" in merge ? merge.tree : tree });
  }
  return replayed;
}

/** The checkout as it is now, and as it would be with the steps. */
export async function mergeWithCheckout(site: Site, steps: Step[], touched: string[]): Promise<Step> {
  const now = await snapshotFor(site, touched);
  return { from: now, to: (await replayOn(site.trees, now, steps)).at(-1)?.to ?? now };
}

/** `depth` is the number of the run's applies that lie below this one. */
const inversePath = ({ changesDir }: RunFolder, depth: number, { from, to }: Step) =>
  join(changesDir, "undo", `${depth}-${from}-${to}.json`);

/** Release 0.1.0 noted only the modes of the files that it removed. */
function inverseOfFirstRelease({ changesDir }: RunFolder): Layout {
  const modes = modesFormat.read(join(changesDir, "removed-modes.json")) ?? [];
  return { modes: modes.map(([path, permissions]) => [path, asFileMode(permissions)]), folders: [] };
}

/** The permissions and folders that an apply found. */
export const layoutBefore = (folder: RunFolder, depth: number, applied: Step): Layout =>
  layoutFormat.read(inversePath(folder, depth, applied)) ?? inverseOfFirstRelease(folder);

/** Two pi processes never write to one checkout at once. */
const withCheckoutLock = <T>(folder: RunFolder, top: string, work: () => Promise<T>) =>
  withLock(join(dirname(dirname(folder.dir)), `.apply-${sha256(top).slice(0, 16)}`), work);

async function undoIntent(folder: RunFolder): Promise<boolean> {
  const intent = intentFormat.read(folder.applyingPath);
  const since = intent && openRun(folder.dir).events.slice(intent.journalLength);
  const isUnfinished =
    intent !== undefined && !since?.some(({ type }) => ["changes_applied", "apply_undone"].includes(type));
  if (isUnfinished) {
    const { top, from, to, inverse = inverseOfFirstRelease(folder) } = intent;
    await rollBack(new Trees(folder.changesDir), top, from, to, inverse);
  }
  rmSync(folder.applyingPath, { force: true });
  return isUnfinished;
}

/** Writes the step to the checkout and the fact to the journal. If either fails, the checkout is as it was. */
export function land({ folder, trees, checkout: { top } }: Site, step: Step, layout: Layout, fact: Fact) {
  return withCheckoutLock(folder, top, async () => {
    const changes = await trees.changesBetween(step.from, step.to);
    await checkUntouched(trees, top, changes);
    await checkRoom(top, changes, layout);
    const inverse = await inverseOf(top, changes, layout);
    const { events, state } = openRun(folder.dir);
    if (fact.type === "changes_applied") writeJson(inversePath(folder, state.changes.applies.length, step), inverse);
    writeJson(folder.applyingPath, { top, ...step, journalLength: events.length, inverse });
    try {
      await syncWayBack(folder, trees, state.changes.base?.tree ?? step.to, step);
      await writeChanges(trees, top, step, changes, layout);
      await syncLanded(top, changes);
      await amendRun(folder.dir, () => [fact]);
    } catch (error) {
      const { kind, message } = failureOf(error, "workspace");
      if (await undoIntent(folder))
        throw new WorkflowError(kind, `${message} The checkout is as it was.`, { cause: error });
    }
    rmSync(folder.applyingPath, { force: true });
    return changes.length;
  });
}

/** After a crash in the middle of a landing, puts the checkout back. Returns whether there was anything to put back. */
export async function recoverLanding(folder: RunFolder): Promise<boolean> {
  const top = intentFormat.read(folder.applyingPath)?.top;
  return top !== undefined && withCheckoutLock(folder, top, () => undoIntent(folder));
}
