// A review change by change. Each mark and comment is stored at once, so it goes on where it stopped, here or on the page.
import { randomUUID } from "node:crypto";
import { Declined, WorkflowError } from "../../common/errors.ts";
import { headline, someOf } from "../../common/text.ts";
import type { Change } from "../../store/changes.ts";
import { about, editReview, type Mark, markOf, readReview, type StoredReview, unsentOf } from "../../store/review.ts";
import type { Job } from "./request.ts";
import { declined, labelOf, reviewOf, unfinishedAmong } from "./review.ts";
import { idsOf, missingBases } from "./selection.ts";

const unsentOn = ({ run }: Job, stored: StoredReview, { changeId }: Change) =>
  unsentOf(stored, run.state.changes).filter((comment) => comment.changeId === changeId);

async function askAbout(job: Job, changes: Change[], nth: number) {
  const { run, frontEnd } = job;
  const [change, stored] = [changes[nth] as Change, readReview(run.folder)];
  const title = `${nth + 1} of ${changes.length}: ${change.changeId} ${headline(labelOf(job, change), 80)}`;
  const review = await reviewOf(job, title, [change]);
  const left = idsOf(changes.filter((other) => other !== change && markOf(stored, other) === "leave"));
  const bases = (await missingBases(job, [change])).get(change)?.filter((changeId) => left.includes(changeId));
  if (bases?.length) review.warnings.push(`it builds on ${someOf(bases)}, which you have left`);
  review.warnings.push(...unfinishedAmong(job, [change]));
  if (left.length > 0) review.notes.push(`Left so far: ${someOf(left, 20)}`);
  const mark = markOf(stored, change);
  if (mark) review.notes.push(`You have ${mark === "take" ? "taken" : "left"} it.`);
  for (const { place, text } of unsentOn(job, stored, change))
    review.notes.push(`Your comment${place ? ` on ${place.file}:${place.line}` : ""}: ${headline(text, 300)}`);
  const isByAgent = !run.state.calls.get(change.callId)?.kind;
  const unsent = unsentOf(stored, run.state.changes).length;
  return frontEnd.ask({ type: "review_change", review, isFirst: nth === 0, isByAgent, unsent });
}

/** Gives whether there was one. */
async function comment(job: Job, change: Change): Promise<boolean> {
  const text = (await job.frontEnd.ask({ type: "comment_text", label: headline(labelOf(job, change), 60) }))?.trim();
  if (text) await editReview(job.run.folder, [{ type: "comment", id: randomUUID(), ...about(change), text }]);
  return Boolean(text);
}

/** Ends the apply: the changes are about to be others. */
async function send({ frontEnd, run: { record } }: Job): Promise<never> {
  await frontEnd.sendComments(record.runId);
  throw new Declined(`Nothing was applied. To review what the agents change: /workflow apply ${record.runId} --each`);
}

/** Shows the undecided changes one by one, or all if there is none, and gives those that are taken. */
export async function chooseEach(job: Job, changes: Change[]): Promise<Change[]> {
  const { folder, state } = job.run;
  function undecided(): Change[] {
    const stored = readReview(folder);
    return changes.filter((change) => !markOf(stored, change) && unsentOn(job, stored, change).length === 0);
  }
  const markAll = (some: Change[], mark: Mark) =>
    editReview(
      folder,
      some.map((change) => ({ type: "mark", ...about(change), mark })),
    );
  const [first] = undecided();
  let nth = first ? changes.indexOf(first) : 0;
  /** Up to here nothing is passed over, so that whoever goes back comes forward the same way. */
  let furthest = first ? nth : changes.length;
  function advance(): void {
    const [next] = undecided().filter((change) => changes.indexOf(change) > nth);
    nth = nth < furthest ? nth + 1 : next ? changes.indexOf(next) : changes.length;
    furthest = Math.max(furthest, nth);
  }

  for (let change = changes[nth]; change; change = changes[nth]) {
    const choice = await askAbout(job, changes, nth);
    switch (choice) {
      case "take":
      case "leave":
        await markAll([change], choice);
        advance();
        break;
      case "comment":
        if (await comment(job, change)) advance();
        break;
      case "send":
        return send(job);
      case "back":
        nth--;
        break;
      case "take_rest":
        await markAll([change, ...undecided()], "take");
        nth = changes.length;
        break;
      case "cancel":
        throw new Declined("Nothing was changed. The review keeps your marks and comments.");
      case undefined:
        throw new WorkflowError("usage", "--each needs a person. With no UI, name the changes, or use --except.");
      default:
        choice satisfies never;
    }
  }
  const stored = readReview(folder);
  const unsent = unsentOf(stored, state.changes).length;
  if (unsent > 0 && (await job.frontEnd.ask({ type: "send_comments", unsent }))) return send(job);
  const taken = changes.filter((change) => markOf(stored, change) === "take");
  if (taken.length === 0) throw declined();
  return taken;
}
