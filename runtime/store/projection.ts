// What a live run is heading for: each open agent is taken to cost the mean of its phase's finished ones.
import { type CallState, isOpen, type PhaseState, type RunState, totalUsageOf } from "./state.ts";

type Sums = PhaseState["spending"]["open"];

export const noSpending = (): PhaseState["spending"] => ({
  open: { agents: 0, usd: 0 },
  queued: { agents: 0, usd: 0 },
  started: { agents: 0, usd: 0 },
  finished: { agents: 0, usd: 0 },
  restUsd: 0,
});

/** What is left to pay for `some`, if each costs the mean of `like`. */
const restOf = (some: Sums, like: Sums) => (like.usd / Math.max(1, like.agents)) * some.agents - some.usd;

/** Gives the call's part in its phase's sums (1), or takes it out (-1). The fold does both around each change to it. */
export function project(state: RunState, call: CallState, sign: 1 | -1): void {
  // What an earlier launch's agents cost is as good a guide, so a detach or a resume keeps the estimate.
  const { kind, isReplayed, attempts, earlierUsage, usage } = call.origin ?? call;
  if (kind || isReplayed) return;
  const { spending } = call.phase;
  const { open, queued, started, finished } = spending;
  const addTo = (sums: Sums) => {
    sums.agents += sign;
    sums.usd += sign * (earlierUsage.costUsd + usage.costUsd);
  };
  if (isOpen(call.status)) addTo(open);
  if (call.status === "queued") addTo(queued);
  if (attempts > 0) addTo(started);
  if (call.status === "completed") addTo(finished);
  // The cheap ones finish first, so what all that have started have cost so far is a floor.
  const restUsd = finished.agents > 0 ? Math.max(0, restOf(open, finished), restOf(queued, started)) : 0;
  state.restUsd += restUsd - spending.restUsd;
  spending.restUsd = restUsd;
}

/** Spent and still to come, for the calls that the script has made so far. Undefined unless a cent is to come. */
export const projectionOf = (state: RunState): number | undefined =>
  isOpen(state.status) && state.restUsd >= 0.01
    ? Math.round((totalUsageOf(state).costUsd + state.restUsd) * 100) / 100
    : undefined;
