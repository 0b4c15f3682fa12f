// The way to land a run's changes: choose, merge, review, verify, write.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { loadCeiling } from "../../../policy/ceiling.ts";
import { WorkflowError } from "../../common/errors.ts";
import { count, someOf } from "../../common/text.ts";
import { placesAt } from "../../library/places.ts";
import type { Change } from "../../store/changes.ts";
import { launchNumberOf } from "../../store/state.ts";
import { reopenRun } from "../../store/stored-run.ts";
import { checkNoneDenied, MergeConflict, pathsOf, treesOf } from "../../workspace/apply.ts";
import { discardedBy, listed, namingWorktrees } from "../../workspace/cautions.ts";
import { filteredAmong, inspectCheckout } from "../../workspace/checkout.ts";
import { withSmudgedFiles } from "../../workspace/filters.ts";
import { layoutOf } from "../../workspace/layout.ts";
import { openEnded } from "../open.ts";
import { explainConflict } from "./conflict.ts";
import { chooseEach } from "./each.ts";
import type { ApplyFrontEnd, ApplyRequest, Job } from "./request.ts";
import { confirm, reviewOf, unfinishedAmong } from "./review.ts";
import { idsOf, missingBases, select, statesOf, stepsFor } from "./selection.ts";
import { type Target, toBranch, toCheckout, type Work } from "./targets.ts";
import { undo } from "./undo.ts";
import * as verification from "./verification.ts";

async function openJob(request: ApplyRequest, frontEnd: ApplyFrontEnd): Promise<Job> {
  const run = await openEnded(request.reference, frontEnd);
  const { folder, record, state } = run;
  if (state.changes.byId.size === 0)
    throw new WorkflowError("wrong_state", `The run ${record.runId} has made no changes.`);
  if (!existsSync(folder.changesDir))
    throw new WorkflowError("wrong_state", `The changes of the run ${record.runId} have been cleaned up.`);
  const places = placesAt(existsSync(record.project) ? record.project : frontEnd.places.project, frontEnd.places);
  const ceiling = loadCeiling(places);
  const checkout = await inspectCheckout(places.project);
  const trees = treesOf(folder, checkout);
  const bounds = { root: resolve(checkout.top, checkout.prefix), files: ceiling.files };
  const site = { folder, trees, checkout, agentDir: places.agentDir, copied: ceiling.worktree.copy, bounds };
  return { request, frontEnd, run, site, places, ceiling };
}

function targetOf(job: Job, work: Work): Promise<Target> {
  const { branch } = job.request;
  return (branch === undefined ? toCheckout(job, work) : toBranch(job, work, branch)).catch(async (error) => {
    throw error instanceof MergeConflict ? await explainConflict(job, work, error) : error;
  });
}

/** All that is known before anything is written. Throws if the changes cannot land. */
async function prepare(job: Job, changes: Change[]) {
  const { request, run, site, ceiling } = job;
  const { trees, checkout } = site;
  const { base } = run.state.changes;
  const where = request.branch === undefined ? "" : ` to the branch ${request.branch}`;
  const title = `Apply ${count(changes.length, "change")} of ${run.record.runId}${where}?`;
  const asMade = request.branch === undefined ? stepsFor(job, changes) : changes;
  let review = await reviewOf(job, title, asMade);

  const touched = await pathsOf(trees, asMade);
  await checkNoneDenied(site, touched);
  const filtered = await filteredAmong(checkout.top, touched);
  const steps = await withSmudgedFiles(trees, checkout.top, asMade, filtered);
  if (filtered.length > 0) review = await reviewOf(job, title, steps);
  const note = await layoutOf(trees, checkout.top, changes);
  const work = { changes, steps, touched, note };
  const target = await targetOf(job, work);

  const doubts = await verification.doubtsAbout(job, target.step);
  const bases = [...(await missingBases(job, changes))];
  const left = statesOf(job).filter(({ changeId, state }) => state === "merged" && !idsOf(changes).includes(changeId));
  review.warnings = [
    ...listed("it takes your uncommitted work out of", base ? await discardedBy(trees, asMade, base) : []),
    ...review.warnings,
    ...unfinishedAmong(job, changes),
    ...bases.map(([{ changeId }, ids]) => `${changeId} builds on ${someOf(ids)}, which is left out`),
    ...listed("an agent wrote the path of its own worktree in", await namingWorktrees(site, target.step)),
    ...doubts,
  ];
  review.notes.push(
    ...listed("Changes that are not taken", idsOf(left)),
    ...listed("Agents also made or changed these, which are left out", note.leftOut),
    ...listed("Agents' git had no filter for these, so check their diff", filtered),
    ...target.notes,
    ...verification.describeVerification(ceiling),
  );
  return { work, target, review, doubts };
}

async function applyChosen(job: Job, changes: Change[]): Promise<string> {
  const { work, review, doubts, target: shown } = await prepare(job, changes);
  const canSplit = changes.length > 1;
  const answer = await confirm(job, review, { canSplit, checkUnattended: () => verification.checkCommandsSeen(job) });
  if (answer === "each") return applyChosen(job, await chooseEach(job, changes));
  await verification.checkWaiver(job);
  // A person may have gone on editing while they read.
  const target = answer === "unasked" ? shown : await targetOf(job, work);
  await verification.runVerification(job, target.step);
  if (launchNumberOf(reopenRun(job.run).state) !== launchNumberOf(job.run.state))
    throw new WorkflowError(
      "wrong_state",
      "The run has been continued meanwhile, so its changes may be others. Nothing was applied.",
    );
  const done = await target.write();
  const how = !verification.hasCommands(job.ceiling)
    ? "Applied, unverified,"
    : doubts.length > 0
      ? "Applied"
      : "Verified and applied";
  return [
    `${how} ${count(changes.length, "change")}: ${done}.`,
    ...doubts.map((doubt) => `The verification passed, but ${doubt}.`),
    `To take it back: /workflow apply ${job.run.record.runId} --undo`,
  ].join(" ");
}

/** Gives what was done, for the user. Whatever it throws, nothing has been changed. */
export async function applyChanges(request: ApplyRequest, frontEnd: ApplyFrontEnd): Promise<string> {
  if (request.message !== undefined && (request.branch === undefined || !request.message.trim()))
    throw new WorkflowError("usage", "--message takes the text of the commits that --branch makes.");
  const job = await openJob(request, frontEnd);
  if (request.undo) return undo(job);
  // A damaged policy would otherwise read as "no verification command".
  if (job.ceiling.problems.length > 0) throw new WorkflowError("invalid_file", job.ceiling.problems.join(" "));
  const selected = select(job);
  return applyChosen(job, request.each ? await chooseEach(job, selected) : selected);
}
