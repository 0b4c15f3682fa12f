// What to do about a change that does not merge. Each piece of advice is a command that works.
import { WorkflowError } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import { keyOf } from "../../store/changes.ts";
import type { MergeConflict } from "../../workspace/apply.ts";
import { surveyCheckout } from "../../workspace/checkout.ts";
import { shownName } from "../../workspace/names.ts";
import type { Job } from "./request.ts";
import { adviceToResolve, adviceWithout, idsOf, missingBases, predecessorsOf } from "./selection.ts";
import type { Work } from "./targets.ts";

/** The run whose apply of an earlier form of this work wrote one of the files, if that is not committed yet. */
async function undoableApply(job: Job, files: string[]): Promise<string | undefined> {
  const dirty = new Set((await surveyCheckout(job.site.checkout, job.site.copied)).dirty.map(shownName));
  const uncommitted = new Set(files.filter((file) => dirty.has(file)));
  const current = new Set(job.run.state.changes.byId.values().map(keyOf));
  return [job.run, ...predecessorsOf(job)].find((run) => {
    const { applies, wereDiscarded } = run.state.changes;
    const last = applies.at(-1);
    const earlier = (last?.changes ?? []).filter((change) => run !== job.run || !current.has(keyOf(change)));
    return !wereDiscarded && !last?.branch && earlier.some(({ files }) => files.some((file) => uncommitted.has(file)));
  })?.record.runId;
}

export async function explainConflict(job: Job, { changes, steps }: Work, { message, index, files }: MergeConflict) {
  const { runId } = job.run.record;
  const conflicting = new Set(files);
  const culprits = changes.filter(
    (change, nth) =>
      (steps.length === changes.length && nth === index) ||
      ((steps.length < changes.length || nth > index) && change.files.some((file) => conflicting.has(file))),
  );
  const lines = [message];
  for (const [{ changeId }, bases] of await missingBases(job, culprits.slice(0, 1))) {
    const left = bases.filter((base) => !idsOf(changes).includes(base));
    if (left.length > 0) lines.push(`${changeId} builds on ${someOf(left)}, which is left out.`);
  }
  lines.push(...adviceWithout(job, changes, culprits));
  const earlier = await undoableApply(job, files);
  if (earlier)
    lines.push(
      `${earlier === runId ? "You have applied an earlier form of this work" : `This run goes on from ${earlier}, which you have applied`}. ` +
        `Take that back first: /workflow apply ${earlier} --undo`,
    );
  else if (culprits.some(({ isResolvable }) => isResolvable)) lines.push(adviceToResolve(job));
  else if ([0, changes.length].includes(culprits.length))
    lines.push(`To do the work again on today's files: /workflow rerun ${runId}`);
  return new WorkflowError("conflict", lines.join("\n"));
}
