// A live run moves to a process of its own as a resume that nobody needs to approve: nothing about it changes.
import { addUsage, NO_USAGE, totalTokens } from "../agents/usage.ts";
import { WorkflowError } from "../common/errors.ts";
import { elapsedMs, type RunState } from "../store/state.ts";
import { openRun } from "../store/stored-run.ts";
import type { KnownCall } from "./call/history.ts";
import { handoverOf, type NewOwner } from "./launch/handover.ts";
import { limitsOf, type RunLimits } from "./launch/limits.ts";
import { type Continuation, inheritedCalls, storedChildrenOf } from "./launch/past.ts";
import type { RunParts } from "./stages.ts";

/** What is inherited is charged again. The time, and the cost of calls that start over, would be forgotten. */
function remainderOf({ budget, timeoutMs, ...limits }: RunLimits, state: RunState, inherited: KnownCall[]): RunLimits {
  const lost = inherited
    .filter(({ answer, unfinished, carried }) => !answer && !unfinished && !carried?.failed)
    .map(({ callId }) => state.calls.get(callId ?? "")?.usage ?? NO_USAGE)
    .reduce(addUsage, NO_USAGE);
  const less = (limit: number | undefined, spent: number, least: number) => limit && Math.max(least, limit - spent);
  return {
    ...limits,
    timeoutMs: Math.max(1, timeoutMs - elapsedMs(state, state.updatedAt)),
    budget: {
      outputTokens: less(budget.outputTokens, lost.output, 1),
      maxTokens: less(budget.maxTokens, totalTokens(lost), 1),
      maxCostUsd: less(budget.maxCostUsd, lost.costUsd, 1e-9),
    },
  };
}

export async function newOwnerFor(spawnOwner: RunParts["spawnOwner"]): Promise<NewOwner> {
  if (!spawnOwner) throw new WorkflowError("usage", "A run cannot be detached from here.");
  return spawnOwner();
}

/** For a run whose agents have all stopped, and whose journal is still open. Gives the id of the run that goes on. */
export async function moveRun({ plan, env, files, runsUnasked }: RunParts, owner: NewOwner): Promise<string> {
  files.recorder.flush();
  const run = openRun(files.folder.dir);
  const from: Continuation = { run, kind: "resume", isMove: true, successors: [] };
  const inherited = await inheritedCalls(from, env);
  const { waitMs } = limitsOf(plan.script.meta, { ...env, isAttended: true }, plan.caps);
  const limits = remainderOf({ ...plan.limits, waitMs }, run.state, inherited);
  const rest = { ...plan, from, inherited, limits, children: storedChildrenOf(run) };
  const handover = handoverOf(rest, env, runsUnasked && !env.isAttended);
  return owner.take({ ...handover, isPaused: run.state.status === "paused" });
}
