// What to do about a change that does not merge. Each piece of advice is a command that works.
import { WorkflowError } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import type { MergeConflict } from "../../workspace/apply.ts";
import { surveyCheckout } from "../../workspace/checkout.ts";
import { shownName } from "../../workspace/names.ts";
import type { Job } from "./request.ts";
import { adviceToResolve, adviceWithout, idsOf, missingBases, predecessorsOf } from "./selection.ts";
import type { Work } from "./targets.ts";

/** An earlier run whose apply wrote one of the files, if that is not committed yet. */
async function undoablePredecessor(job: Job, files: string[]): Promise<string | undefined> {
  const dirty = new Set((await surveyCheckout(job.site.checkout, job.site.copied)).dirty.map(shownName));
  const uncommitted = new Set(files.filter((file) => dirty.has(file)));
  return predecessorsOf(job).find(({ state: { changes } }) => {
    const last = changes.applies.at(-1);
    const written = (last?.changeIds ?? []).flatMap((changeId) => changes.byId.get(changeId)?.files ?? []);
    return !changes.wereDiscarded && !last?.branch && written.some((file) => uncommitted.has(file));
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
  const earlier = await undoablePredecessor(job, files);
  if (earlier)
    lines.push(
      `This run goes on from ${earlier}, which you have applied. Take that back first: /workflow apply ${earlier} --undo`,
    );
  else if (culprits.some(({ isResolvable }) => isResolvable)) lines.push(adviceToResolve(job));
  else if ([0, changes.length].includes(culprits.length))
    lines.push(`To do the work again on today's files: /workflow rerun ${runId}`);
  return new WorkflowError("conflict", lines.join("\n"));
}
