// Taking a run's changes into the checkout, and back out: all of it or nothing.
import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { Type } from "typebox";
import { failureOf, WorkflowError } from "../../policy/support/errors.ts";
import { writeJson } from "../../policy/support/files.ts";
import { Format } from "../../policy/support/format.ts";
import { sha256 } from "../../policy/support/hash.ts";
import { withLock } from "../../policy/support/lock.ts";
import { someOf } from "../../policy/support/text.ts";
import type { Fact } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { amendRun, openRun } from "../store/stored-run.ts";
import { type Checkout, listFiles } from "./checkout.ts";
import { checkUntouched, rollBack, writeChanges } from "./landing.ts";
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

/** The checkout as it is now, and as it would be with the steps. Throws `conflict`. */
export async function mergeWithCheckout(
  trees: Trees,
  checkout: Checkout,
  steps: Step[],
  agentDir: string,
  copied: string[],
): Promise<Step> {
  // Named outright, so that a file which is ignored here counts too, and is never overwritten unseen.
  const touched: string[] = [];
  for (const { from, to } of steps) for (const { path } of await trees.changesBetween(from, to)) touched.push(path);
  const now = await trees.snapshot(checkout.top, await listFiles(checkout, agentDir, copied, touched));
  let tree = now;
  for (const { from, to } of steps) {
    const merge = await trees.merge(from, tree, to);
    if ("conflicts" in merge)
      throw new WorkflowError(
        "conflict",
        `There is a conflict in ${someOf(merge.conflicts, 10)}. Nothing was changed.`,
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
    writeJson(folder.applyingPath, { top, ...step, journalLength: openRun(folder.dir).events.length });
    try {
      await writeChanges(trees, top, changes);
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
