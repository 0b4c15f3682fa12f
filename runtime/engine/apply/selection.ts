// Which of a run's changes an apply takes.
import { posix } from "node:path";
import { isCovered } from "../../../policy/wildcard.ts";
import { WorkflowError } from "../../common/errors.ts";
import { didYouMean, someOf } from "../../common/text.ts";
import { appliedSteps, type Change, changeIdOf, changeList, isUnapplied } from "../../store/changes.ts";
import type { RunView } from "../../store/outcome.ts";
import { markOf, readReview } from "../../store/review.ts";
import { callOf, findCall } from "../../store/state.ts";
import { pathsMatching } from "../../workspace/patterns.ts";
import type { Step } from "../../workspace/trees.ts";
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

/** Any other word names one change: by its id, its call's or that call's label. */
const isPattern = ({ state }: RunView, word: string) =>
  !/^[cd]?\d+$/i.test(word) && !state.calls.values().some(({ label }) => label === word);

/** The changes whose label the pattern covers, or that touch a file which it names from the project. */
function changesMatching({ record, state }: RunView, pattern: string): Change[] {
  const { byId, base } = state.changes;
  const files = [...new Set([...byId.values()].flatMap((change) => change.files))];
  const inProject = posix.join(base?.prefix ?? "", pattern).replace(/(?<=.)\/$/, "");
  const named = new Set(pathsMatching(files, [inProject]));
  const found = [...byId.values()].filter(
    ({ callId, files }) =>
      isCovered(callOf(state, callId)?.label ?? "", [pattern]) || files.some((file) => named.has(file)),
  );
  if (found.length > 0) return found.map((change) => latestFormOf(change, byId));
  const labels = [...state.calls.values().take(2000)].map(({ label }) => label);
  const message = `No change of the run ${record.runId} has a label or a file that matches "${pattern}".`;
  throw new WorkflowError("not_found", message + didYouMean(pattern, labels));
}

function changesNamed(run: RunView, words: string[]): Change[] {
  const { record, state } = run;
  const { byId } = state.changes;
  const wanted = words.flatMap((word) => {
    if (isPattern(run, word)) return idsOf(changesMatching(run, word));
    return /^d\d+$/i.test(word) ? word.toLowerCase() : changeIdOf(findCall(state, word).callId);
  });
  const unknown = wanted.find((changeId) => !byId.has(changeId));
  if (unknown) {
    const known = someOf([...byId.keys()], 20);
    throw new WorkflowError("not_found", `The run ${record.runId} has no change ${unknown}. It has: ${known}.`);
  }
  return [...byId.values()].filter(({ changeId }) => wanted.includes(changeId));
}

/** The change that has this one's work by now. */
function latestFormOf(change: Change, byId: Map<string, Change>): Change {
  const next = byId.get(change.replacedBy ?? "");
  return next ? latestFormOf(next, byId) : change;
}

function excepted({ request: { except }, run }: Job): Change[] {
  if (except === undefined) return [];
  const isLabel = [...run.state.calls.values()].some(({ label }) => label === except);
  const words = (isLabel ? [except] : except.split(/,(?![^{]*})/).map((word) => word.trim())).filter(Boolean);
  if (words.length === 0) throw new WorkflowError("usage", "--except needs a change, such as d2 or d2,d5.");
  return changesNamed(run, words).map((change) => latestFormOf(change, run.state.changes.byId));
}

function leftInReview(job: Job): Change[] {
  const { folder, state } = job.run;
  const review = readReview(folder);
  const unapplied = statesOf(job)
    .filter(isUnapplied)
    .flatMap(({ changeId }) => state.changes.byId.get(changeId) ?? []);
  return unapplied.filter((change) => markOf(review, change) === "leave");
}

export const adviceToResolve = ({ run }: Job): string =>
  `To have the agents resolve their conflicts: /workflow resolve ${run.record.runId}`;

/** The same apply without the culprits, as a line or none. */
export function adviceWithout(job: Job, changes: Change[], culprits: Change[]): string[] {
  const { request, run } = job;
  const rest = idsOf(changes.filter((change) => !culprits.includes(change)));
  if (culprits.length === 0 || rest.length === 0) return [];
  const others = idsOf(statesOf(job).filter(({ state }) => state === "merged")).filter((id) => !rest.includes(id));
  const branch = request.branch ? ["--branch", request.branch] : [];
  const words = request.named.length > 0 ? [...rest, ...branch] : [...branch, "--except", others.join(",")];
  return [`To go on without ${someOf(idsOf(culprits), 10)}: /workflow apply ${run.record.runId} ${words.join(" ")}`];
}

function nothingLeft(job: Job, unapplied: ReturnType<typeof statesOf>, markedLeft: Change[]): WorkflowError {
  const { runId } = job.run.record;
  const apart = idsOf(unapplied.filter(({ isResolvable }) => !isResolvable));
  const branch = job.run.state.changes.applies.at(-1)?.branch?.name;
  const lines = [
    `The run ${runId} has no merged changes left to apply.`,
    branch && `The last are on the branch ${branch}. To take that back: /workflow apply ${runId} --undo`,
    markedLeft.length > 0 && `To take one that your review has left, name it: ${someOf(idsOf(markedLeft))}.`,
    apart.length > 0 && `To take one that is kept apart, name it: ${someOf(apart)}.`,
    apart.length < unapplied.length && adviceToResolve(job),
  ];
  return new WorkflowError("wrong_state", lines.filter(Boolean).join("\n"));
}

/** The named changes in the order in which they were made, or else the merged ones that are still wanted, as they were merged. */
export function select(job: Job): Change[] {
  const { request, run } = job;
  const hasPattern = request.named.some((word) => isPattern(run, word));
  if (request.named.length > 0 && request.except !== undefined && !hasPattern) {
    const example = [request.except.replace(/,$/, ""), ...request.named].join(",");
    throw new WorkflowError("usage", `Name the changes to take, or those to leave, with commas: --except ${example}`);
  }
  if (request.named.length > 0 && !hasPattern) return changesNamed(run, request.named);
  const markedLeft = request.each ? [] : leftInReview(job);
  const left = new Set(idsOf([...excepted(job), ...markedLeft]));
  const unapplied = statesOf(job).filter((change) => isUnapplied(change) && !left.has(change.changeId));
  const { byId, merged } = run.state.changes;
  // A pattern narrows what a plain apply would take, so it brings in no change that has failed or is applied.
  const wanted = hasPattern ? new Set(idsOf(changesNamed(run, request.named))) : undefined;
  const waiting = new Set(idsOf(unapplied).filter((changeId) => wanted?.has(changeId) ?? true));
  const chosen = merged.flatMap((changeId) => (waiting.has(changeId) && byId.get(changeId)) || []);
  if (chosen.length === 0) throw nothingLeft(job, unapplied, markedLeft);
  return chosen;
}

/** All of the merged changes are one step, the run's result. Any other choice is made change by change. */
export function stepsFor({ run }: Job, chosen: Change[]): Step[] {
  const { base, resultTree, merged } = run.state.changes;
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
