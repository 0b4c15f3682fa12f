// What a launch, a child and a call need of the run's executor.
import { type Grant, hasWorkspace } from "../../../policy/grant.ts";
import type { Script } from "../../script/parse.ts";
import type { CallSpec } from "../call/call-spec.ts";
import type { Capabilities } from "../executor-factory.ts";
import type { RunLimits } from "./limits.ts";

/** The run holds limits on agents and on time by itself. These it holds through permits. */
const hasCap = (limits: object = {}): boolean =>
  Object.entries(limits).some(
    ([name, limit]) => limit !== undefined && ["outputTokens", "maxTokens", "maxCostUsd", "maxTurns"].includes(name),
  );

export const hasOwnCap = (call: CallSpec): boolean => hasCap(call.limits);

export const usesNames = (call: CallSpec): boolean => call.as !== undefined || call.from !== undefined;

export const declaresCap = ({ meta }: Script): boolean => Object.values(meta.pi.budgets ?? {}).some(hasCap);

export function needsOfLaunch(
  script: Script,
  grant: Grant,
  limits: RunLimits,
  calls: CallSpec[],
): Partial<Capabilities> {
  return {
    caps: hasCap(limits.budget) || declaresCap(script) || calls.some(hasOwnCap),
    guard: true,
    storedTurns: calls.some(usesNames),
    workspaces: hasWorkspace(grant),
    inPlace: grant.inPlace,
  };
}
