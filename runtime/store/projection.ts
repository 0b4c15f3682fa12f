// What a live run is heading for: each open agent is taken to cost the mean of its phase's finished ones.
import { type CallState, isOpen, type RunState } from "./state.ts";

/** Gives the call's part in its phase's sums (1), or takes it out (-1). The fold does both around each change to it. */
export function project(state: RunState, call: CallState, sign: 1 | -1): void {
  if (call.kind || call.isReplayed) return;
  const { spending } = call.phase;
  const isWhole = call.status === "completed" && !call.fromTurn;
  const sums = isOpen(call.status) ? spending.open : isWhole ? spending.finished : undefined;
  if (!sums) return;
  sums.agents += sign;
  sums.usd += sign * call.usage.costUsd;
  const { open, finished } = spending;
  const restUsd = finished.agents > 0 ? Math.max(0, (finished.usd / finished.agents) * open.agents - open.usd) : 0;
  state.restUsd += restUsd - spending.restUsd;
  spending.restUsd = restUsd;
}

/** Spent and still to come, for the calls that the script has made so far. Undefined unless a cent is to come. */
export const projectionOf = ({ status, usage, restUsd }: RunState): number | undefined =>
  isOpen(status) && restUsd >= 0.01 ? Math.round((usage.costUsd + restUsd) * 100) / 100 : undefined;
