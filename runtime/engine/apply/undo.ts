import { WorkflowError } from "../../common/errors.ts";
import { count } from "../../common/text.ts";
import { amendRun } from "../../store/stored-run.ts";
import { land, layoutBefore, mergeWithCheckout, pathsOf } from "../../workspace/apply.ts";
import { takeBackCommits } from "../../workspace/commits.ts";
import type { Job } from "./request.ts";
import { confirm, reviewOf } from "./review.ts";
import { predecessorsOf } from "./selection.ts";

/** Takes the run's last apply back, and keeps the user's edits since. */
export async function undo(job: Job): Promise<string> {
  const { request, run, site } = job;
  const { runId } = run.record;
  const { applies } = run.state.changes;
  const last = applies.at(-1);
  if (request.named.length > 0 || request.except !== undefined || request.branch !== undefined || request.each)
    throw new WorkflowError("usage", "--undo takes back the run's last apply as a whole. Name no change or branch.");
  if (!last) {
    const earlier = predecessorsOf(job).find(({ state }) => state.changes.applies.length > 0)?.record.runId;
    const hint = earlier ? ` The run that it goes on from has one: /workflow apply ${earlier} --undo` : "";
    throw new WorkflowError("wrong_state", `The run ${runId} has no apply to undo.${hint}`);
  }
  const title = `Undo the last apply of ${runId}?`;

  if (last.branch) {
    const { name, previous } = last.branch;
    const fate = previous ? `back at ${previous.slice(0, 8)}` : "deleted";
    const notes = [`The branch ${name} will be ${fate}, unless it has other commits by now.`];
    await confirm(job, { title, warnings: [], notes, diff: "", patchesDir: site.trees.dir });
    const isDone = await takeBackCommits(site.checkout.top, last.branch);
    await amendRun(run.folder.dir, () => [{ type: "apply_undone" }]);
    const done = !isDone ? "has other commits by now, so it stays" : previous ? `is ${fate}` : "is gone";
    return `The branch ${name} ${done}. Its changes can be applied again.`;
  }

  const steps = [{ from: last.after, to: last.before }];
  await confirm(job, await reviewOf(job, title, steps));
  const step = await mergeWithCheckout(site, steps, await pathsOf(site.trees, steps));
  const layout = layoutBefore(run.folder, applies.length - 1, { from: last.before, to: last.after });
  return `Undid the apply: ${count(await land(site, step, layout, { type: "apply_undone" }), "file")} changed back.`;
}
