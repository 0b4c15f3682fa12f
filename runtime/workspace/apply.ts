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
import type { Fact, FactOf } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { amendRun, openRun } from "../store/stored-run.ts";
import { MAX_DIRTY_LISTED } from "./base.ts";
import { type Checkout, listFiles, skippedFiles } from "./checkout.ts";
import { checkUntouched, rollBack, writeChanges } from "./landing.ts";
import { syncLanded, syncWayBack } from "./landing-syncs.ts";
import { borrowObjects, objectsDirOf } from "./repositories.ts";
import { Trees } from "./trees.ts";

/** A difference between two trees, to be made in the checkout too. */
export interface Step {
  from: string;
  to: string;
}

const Tree = Type.String({ pattern: "^[0-9a-f]+$" });
/** It exists while files are being written. `journalLength` tells whether the landing got as far as the journal. */
const intentFormat = new Format(
  Type.Object({ top: Type.String(), from: Tree, to: Tree, journalLength: Type.Integer() }),
);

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
export async function checkReadable(trees: Trees, steps: Step[]): Promise<void> {
  for (const { from, to } of steps) {
    await trees.patch(from, to, { isBinary: false }).catch((error) => {
      const wayOut = `Nothing was changed. git apply takes the patches in ${trees.dir}`;
      throw new WorkflowError("workspace", `The run's snapshot cannot be read (${messageOf(error)}). ${wayOut}`);
    });
  }
}

/** The files with uncommitted work that the steps delete or put back as committed, as an agent's `git stash` does. */
export async function discardedBy(trees: Trees, steps: Step[], base: FactOf<"workspace_opened">): Promise<string[]> {
  const outcomes = new Map<string, string | undefined>();
  for (const { from, to } of steps)
    for (const { path, after } of await trees.changesBetween(from, to)) outcomes.set(path, after?.id);
  // The trees alone would also count a clean file that git converts, and all of a submodule.
  const isDirty = (path: string) => base.dirty.length === MAX_DIRTY_LISTED || base.dirty.includes(path);
  // The commit is gone if the user has rewritten and pruned it since, and then nothing is uncommitted against it.
  return (await trees.changesBetween(base.commit, base.tree).catch(() => []))
    .filter(({ path, before }) => outcomes.has(path) && [undefined, before?.id].includes(outcomes.get(path)))
    .filter(({ path, before, after }) => after && after.id !== before?.id && isDirty(path))
    .map(({ path }) => path);
}

/** The checkout as it is now, and as it would be with the steps. Throws `conflict`. */
export async function mergeWithCheckout(
  trees: Trees,
  checkout: Checkout,
  steps: Step[],
  agentDir: string,
  copied: string[],
): Promise<Step> {
  // Named outright, so that a file which is ignored here counts too, and is never overwritten unseen.
  const touched = await pathsOf(trees, steps);
  const files = await listFiles(checkout, agentDir, copied, touched);
  // To an agent such a file was new. Written here, it would replace what is committed, unseen.
  const [skipped, present] = [new Set(await skippedFiles(checkout)), new Set(files)];
  const outside = touched.filter((path) => skipped.has(path) && !present.has(path));
  if (outside.length > 0)
    throw new WorkflowError(
      "conflict",
      `Your sparse checkout leaves out ${someOf(outside, 10)}. Nothing was changed. Widen it with git sparse-checkout add.`,
    );
  const now = await trees.snapshot(checkout.top, files);
  let tree = now;
  for (const { from, to } of steps) {
    const merge = await trees.merge(from, tree, to);
    if ("conflicts" in merge)
      throw new WorkflowError(
        "conflict",
        `There is a conflict in ${someOf(merge.conflicts, 10)}. Nothing was changed. The patches are in ${trees.dir}`,
      );
    tree = merge.tree;
  }
  return { from: now, to: tree };
}

/** Two pi processes never write to one checkout at once. */
const withCheckoutLock = <T>(folder: RunFolder, top: string, work: () => Promise<T>) =>
  withLock(join(dirname(dirname(folder.dir)), `.apply-${sha256(top).slice(0, 16)}`), work);

async function undoIntent(folder: RunFolder): Promise<boolean> {
  const intent = intentFormat.read(folder.applyingPath);
  const isUnfinished = intent !== undefined && openRun(folder.dir).events.length <= intent.journalLength;
  if (isUnfinished) await rollBack(new Trees(folder.changesDir), intent.top, intent.from, intent.to);
  rmSync(folder.applyingPath, { force: true });
  return isUnfinished;
}

/** Writes the step to the checkout and the fact to the journal. If either fails, the checkout is as it was. */
export function land(folder: RunFolder, trees: Trees, top: string, step: Step, fact: Fact): Promise<number> {
  return withCheckoutLock(folder, top, async () => {
    const changes = await trees.changesBetween(step.from, step.to);
    await checkUntouched(trees, top, changes);
    const { events, state } = openRun(folder.dir);
    writeJson(folder.applyingPath, { top, ...step, journalLength: events.length });
    try {
      await syncWayBack(folder, trees, state.changes.base?.tree ?? step.to, step);
      await writeChanges(trees, top, changes);
      await syncLanded(top, changes);
      await amendRun(folder.dir, () => [fact]);
    } catch (error) {
      const { kind, message } = failureOf(error, "workspace");
      if (await undoIntent(folder)) throw new WorkflowError(kind, `${message} The checkout is as it was.`);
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
