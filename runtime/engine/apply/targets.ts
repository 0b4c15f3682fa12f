// The two places that changes can go: the checkout, and a branch.
import { WorkflowError } from "../../common/errors.ts";
import { count, headline, someOf } from "../../common/text.ts";
import type { Change } from "../../store/changes.ts";
import { amendRun } from "../../store/stored-run.ts";
import { land, mergeWithCheckout, pathsOf, replayOn } from "../../workspace/apply.ts";
import { describeLanding, listed } from "../../workspace/cautions.ts";
import { checkBranch, commitToBranch, committedState } from "../../workspace/commits.ts";
import type { Note } from "../../workspace/layout.ts";
import { someNames } from "../../workspace/names.ts";
import type { Step } from "../../workspace/trees.ts";
import type { Job } from "./request.ts";
import { labelOf } from "./review.ts";
import { adviceWithout, idsOf } from "./selection.ts";

/** The chosen changes, ready to be merged. */
export interface Work {
  changes: Change[];
  /** For a branch, one for each change. */
  steps: Step[];
  touched: string[];
  note: Note;
}

export interface Target {
  /** The files there now, and as they would be. */
  step: Step;
  notes: string[];
  /** Gives what was done, as the end of a sentence. */
  write(): Promise<string>;
}

export async function toCheckout({ site, run }: Job, { changes, steps, touched, note }: Work): Promise<Target> {
  const step = await mergeWithCheckout(site, steps, touched);
  return {
    step,
    notes: await describeLanding(site, run.state.changes.base?.tree ?? step.from, step, note),
    async write() {
      const fact = { type: "changes_applied", changeIds: idsOf(changes), before: step.from, after: step.to } as const;
      return `${count(await land(site, step, note.layout, fact), "file")} written`;
    },
  };
}

/** Throws if a change touches what a commit on HEAD cannot hold. */
async function checkCommittable(
  job: Job,
  changes: Change[],
  steps: Step[],
  head: Awaited<ReturnType<typeof committedState>>,
): Promise<void> {
  const paths: string[][] = [];
  for (const step of steps) paths.push(await pathsOf(job.site.trees, [step]));
  const faults = [
    [
      head.isInSubmodule,
      "on a submodule's files, which a branch of this repository cannot hold",
      "Apply to the checkout",
    ],
    [head.isUncommitted, "on your uncommitted work", "Commit that first"],
  ] as const;
  for (const [isFaulty, what, wayOut] of faults) {
    const culprits = changes.filter((_change, nth) => paths[nth]?.some(isFaulty));
    const ids = idsOf(culprits);
    if (ids.length === 0) continue;
    const files = someNames([...new Set(paths.flat().filter(isFaulty))]);
    const fault = `${someOf(ids, 10)} ${ids.length > 1 ? "depend" : "depends"} ${what}: ${files}.`;
    const lines = [`${fault} Nothing was committed. ${wayOut}.`, ...adviceWithout(job, changes, culprits)];
    throw new WorkflowError("conflict", lines.join("\n"));
  }
}

function messageFor(job: Job, change: Change): string {
  const { name, runId } = job.run.record;
  const onOneLine = (text: string) => text.replace(/\p{Cc}/gu, " ");
  const parts: Record<string, string> = { label: labelOf(job, change), files: someOf(change.files, 3) };
  const given = job.request.message?.trim().replace(/\{(label|files)\}/g, (_all, part) => onOneLine(parts[part] ?? ""));
  if (given) return `${given}\n`;
  const subject = headline(onOneLine(`${name}: ${parts.label}`), 72);
  return `${subject}\n\nChange ${change.changeId} of the workflow run ${runId}.\n`;
}

export async function toBranch(job: Job, { changes, steps, touched }: Work, name: string): Promise<Target> {
  const { site } = job;
  const { top, commit, branch } = site.checkout;
  const previous = await checkBranch(top, name);
  const head = await committedState(site, touched, previous);
  const start = previous
    ? `the branch ${name} that you have, at ${previous.slice(0, 8)}`
    : `${branch ?? "the commit"} ${commit.slice(0, 8)}`;
  await checkCommittable(job, changes, steps, head);
  const replayed = await replayOn(site.trees, head.tree, steps);
  // A merge follows a file that has been renamed since.
  await checkCommittable(job, changes, replayed, head);
  return {
    step: { from: head.tree, to: replayed.at(-1)?.to ?? head.tree },
    notes: [
      `One commit for each change, on ${start}. Your checkout stays as it is.`,
      ...listed("The branch will not have your uncommitted work in", head.uncommitted),
    ],
    async write() {
      const commits = changes.map((change, nth) => ({ ...(replayed[nth] as Step), message: messageFor(job, change) }));
      const made = await commitToBranch(site, name, previous, commits);
      const fact = {
        changeIds: idsOf(changes),
        before: head.tree,
        after: head.tree,
        branch: { name, commit: made.tip, ...(previous && { previous }) },
      };
      await amendRun(site.folder.dir, () => [{ type: "changes_applied", ...fact }]);
      return `${count(made.commits, "commit")} on the ${previous ? "" : "new "}branch ${name}`;
    },
  };
}
