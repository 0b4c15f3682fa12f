// Which of a run's changes an apply takes.
import { WorkflowError } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import { appliedSteps, type Change, changeIdOf, changeList, isUnapplied } from "../../store/changes.ts";
import type { RunView } from "../../store/outcome.ts";
import type { Step } from "../../workspace/trees.ts";
import { findCallId } from "../launch/past.ts";
import { open } from "../open.ts";
import type { Job } from "./request.ts";

export const idsOf = (changes: Pick<Change, "changeId">[]): string[] => changes.map(({ changeId }) => changeId);

/** The runs that this one goes on from and that still exist, the latest first. */
export function predecessorsOf({ run, places }: Job): RunView[] {
  const earlier: RunView[] = [];
  try {
    for (let id = run.record.resumedFrom; id; id = earlier.at(-1)?.record.resumedFrom) earlier.push(open(id, places));
  } catch {
    // It has been removed. The run after it has noted what was applied by then.
  }
  return earlier;
}

/** The run's changes with their states. An earlier run may have been applied or undone since this one began. */
export function statesOf(job: Job) {
  const inherited = predecessorsOf(job).reduceRight<Step[] | undefined>(
    (applied, { state }) => appliedSteps(state.changes, applied),
    undefined,
  );
  return changeList(job.run.state.changes, inherited);
}

function changesNamed({ record, state }: RunView, words: string[]): Change[] {
  const { byId } = state.changes;
  const wanted = words.map((word) => (/^d\d+$/i.test(word) ? word.toLowerCase() : changeIdOf(findCallId(state, word))));
  const unknown = wanted.find((changeId) => !byId.has(changeId));
  if (unknown) {
    const known = someOf([...byId.keys()], 20);
    throw new WorkflowError("not_found", `The run ${record.runId} has no change ${unknown}. It has: ${known}.`);
  }
  return [...byId.values()].filter(({ changeId }) => wanted.includes(changeId));
}

function excepted({ request: { except }, run }: Job): Change[] {
  if (except === undefined) return [];
  const isLabel = [...run.state.calls.values()].some(({ label }) => label === except);
  const words = (isLabel ? [except] : except.split(",").map((word) => word.trim())).filter(Boolean);
  if (words.length === 0) throw new WorkflowError("usage", "--except needs a change, such as d2 or d2,d5.");
  return changesNamed(run, words);
}

/** The named changes, or else the merged ones that are left, in the order in which they were made. */
export function select(job: Job): Change[] {
  const { request, run } = job;
  if (request.named.length > 0 && request.except !== undefined) {
    const example = [request.except.replace(/,$/, ""), ...request.named].join(",");
    throw new WorkflowError("usage", `Name the changes to take, or those to leave, with commas: --except ${example}`);
  }
  if (request.named.length > 0) return changesNamed(run, request.named);
  const left = new Set(idsOf(excepted(job)));
  const unapplied = statesOf(job).filter((change) => isUnapplied(change) && !left.has(change.changeId));
  const merged = unapplied.filter(({ state }) => state === "merged");
  if (merged.length > 0) return idsOf(merged).flatMap((changeId) => run.state.changes.byId.get(changeId) ?? []);
  const hint = unapplied.length > 0 ? ` To take one that is kept apart, name it: ${someOf(idsOf(unapplied))}.` : "";
  throw new WorkflowError("wrong_state", `The run ${run.record.runId} has no merged changes left to apply.${hint}`);
}

/** All of the merged changes are one step, the run's result. Any other choice is made change by change. */
export function stepsFor({ run }: Job, chosen: Change[]): Step[] {
  const { base, resultTree, byId } = run.state.changes;
  const merged = [...byId.values()].filter(({ placement }) => placement === "merged");
  const isResult = chosen.length === merged.length && chosen.every(({ placement }) => placement === "merged");
  return base && resultTree && isResult ? [{ from: base.tree, to: resultTree }] : chosen;
}

/** For each chosen change, the unapplied ones that are not chosen, and whose edits to its files its agent had. */
export async function missingBases(job: Job, chosen: Change[]): Promise<Map<Change, string[]>> {
  const { base, byId } = job.run.state.changes;
  const taken = new Set(idsOf(chosen));
  const left = new Set(
    idsOf(statesOf(job).filter(({ changeId, state }) => state !== "applied" && !taken.has(changeId))),
  );
  const missing = new Map<Change, string[]>();
  const earlierIn = new Map<string, Change[]>();
  for (const change of byId.values()) {
    if (left.has(change.changeId) && change.placement === "merged")
      for (const file of change.files) earlierIn.set(file, [...(earlierIn.get(file) ?? []), change]);
    const shared = change.files.filter((file) => earlierIn.has(file));
    if (!base || !taken.has(change.changeId) || shared.length === 0) continue;
    const edited = new Set((await job.site.trees.changesBetween(base.tree, change.from)).map(({ path }) => path));
    // Two that began on the same tree ran side by side.
    const earlier = shared.filter((file) => edited.has(file)).flatMap((file) => earlierIn.get(file) ?? []);
    const bases = [...new Set(idsOf(earlier.filter(({ from }) => from !== change.from)))];
    if (bases.length > 0) missing.set(change, bases);
  }
  return missing;
}
