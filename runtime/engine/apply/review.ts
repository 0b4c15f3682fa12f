// The questions of an apply, and what holds where nobody can be asked.
import { Declined, WorkflowError } from "../../common/errors.ts";
import { count, headline } from "../../common/text.ts";
import type { Change } from "../../store/changes.ts";
import { callOf } from "../../store/state.ts";
import { pathsOf, readDiff } from "../../workspace/apply.ts";
import { listed } from "../../workspace/cautions.ts";
import { someNames } from "../../workspace/names.ts";
import type { Step } from "../../workspace/trees.ts";
import type { Review } from "./questions.ts";
import type { Job } from "./request.ts";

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
  { frontEnd, request }: Job,
  review: Review,
  { canSplit = false, checkUnattended = async () => {} } = {},
): Promise<"yes" | "each" | "unasked"> {
  const answer = await frontEnd.ask({ type: "review_apply", review, canSplit });
  if (answer === "no") throw declined();
  if (answer) return answer;
  await checkUnattended();
  await frontEnd.show(review);
  if (request.yes) return "unasked";
  throw new WorkflowError("not_approved", "Nothing was changed. To go ahead with no UI, add --yes.");
}
