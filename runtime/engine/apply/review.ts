// The questions of an apply, and what holds where nobody can be asked.
import { Declined, WorkflowError } from "../../common/errors.ts";
import { count, headline, someOf } from "../../common/text.ts";
import type { Change } from "../../store/changes.ts";
import { callOf } from "../../store/state.ts";
import { pathsOf, readDiff } from "../../workspace/apply.ts";
import { listed } from "../../workspace/cautions.ts";
import { someNames } from "../../workspace/names.ts";
import type { Step } from "../../workspace/trees.ts";
import type { Review } from "./questions.ts";
import type { Job } from "./request.ts";
import { idsOf, missingBases } from "./selection.ts";

/** What is in these folders steers pi and its agents from then on. */
const STEERS_AGENTS = /(^|\/)\.(pi|agents|claude)(\/|$)/i;

export const declined = () => new Declined("Nothing was changed.");

export const labelOf = ({ run }: Job, { callId }: Change): string => callOf(run.state, callId)?.label ?? callId;

/** The diff does not say that its agent failed its gate, or was stopped half-way. */
export function unfinishedAmong({ run }: Job, changes: Change[]): string[] {
  const failures = new Map(run.state.failures.map((failure) => [failure.callId, failure]));
  return changes
    .filter(({ callId }) => callOf(run.state, callId)?.status !== "completed")
    .map(({ changeId, callId }) => {
      const why = failures.get(callId)?.message ?? "Its call did not end.";
      return `${changeId} is unfinished work: ${headline(why, 200)}`;
    });
}

export async function reviewOf({ site: { trees, checkout } }: Job, title: string, steps: Step[]): Promise<Review> {
  const diff = await readDiff(trees, steps);
  const paths = await pathsOf(trees, steps);
  const steering = paths.filter((path) => STEERS_AGENTS.test(path));
  return {
    title,
    warnings: listed("it changes what pi and its agents load and may do", steering),
    notes: [`${count(paths.length, "file")} in ${checkout.top}: ${someNames(paths, 12)}`],
    diff,
    patchesDir: trees.dir,
  };
}

/** Throws unless the answer is to go on. "unasked" is `--yes`, which `checkUnattended` may refuse. */
export async function confirm(
  { host, request }: Job,
  review: Review,
  { canSplit = false, checkUnattended = async () => {} } = {},
): Promise<"yes" | "each" | "unasked"> {
  const answer = await host.ask({ type: "review_apply", review, canSplit });
  if (answer === "no") throw declined();
  if (answer) return answer;
  await checkUnattended();
  await host.show(review);
  if (request.yes) return "unasked";
  throw new WorkflowError("not_approved", "Nothing was changed. To go ahead with no UI, add --yes.");
}

/** Ends the apply, unless the person gives no text: the changes to take are about to be others. */
async function followUp(job: Job, change: Change): Promise<void> {
  const text = (await job.host.ask({ type: "follow_up_text", label: headline(labelOf(job, change), 60) }))?.trim();
  if (!text) return;
  await job.host.followUp(job.run.record.runId, change.callId, text);
  throw new Declined(
    `Nothing was applied. Once the follow-up has ended: /workflow apply ${job.run.record.runId} --each`,
  );
}

/** Shows the changes one by one, and gives those that are taken. */
export async function chooseEach(job: Job, changes: Change[]): Promise<Change[]> {
  const decisions: boolean[] = [];
  const taken = () => changes.filter((_change, nth) => decisions[nth] ?? true);
  for (let change = changes[0]; change; change = changes[decisions.length]) {
    const title = `${decisions.length + 1} of ${changes.length}: ${change.changeId} ${headline(labelOf(job, change), 80)}`;
    const review = await reviewOf(job, title, [change]);
    const left = idsOf(changes.filter((_change, nth) => decisions[nth] === false));
    const bases = (await missingBases(job, [change])).get(change)?.filter((changeId) => left.includes(changeId));
    if (bases?.length) review.warnings.push(`it builds on ${someOf(bases)}, which you have left`);
    review.warnings.push(...unfinishedAmong(job, [change]));
    if (left.length > 0) review.notes.push(`Left so far: ${someOf(left, 20)}`);
    const isByAgent = !callOf(job.run.state, change.callId)?.kind;
    const choice = await job.host.ask({ type: "review_change", review, isFirst: decisions.length === 0, isByAgent });
    switch (choice) {
      case "take":
      case "leave":
        decisions.push(choice === "take");
        break;
      case "follow_up":
        await followUp(job, change);
        break;
      case "back":
        decisions.pop();
        break;
      case "take_rest":
        return taken();
      case "cancel":
        throw declined();
      case undefined:
        throw new WorkflowError("usage", "--each needs a person. With no UI, name the changes, or use --except.");
      default:
        choice satisfies never;
    }
  }
  if (taken().length === 0) throw declined();
  return taken();
}
