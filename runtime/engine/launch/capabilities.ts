// What a launch, a child and a call need of the run's executor.
import { type Grant, hasWorkspace } from "../../../policy/grant.ts";
import { isMcpTool } from "../../../policy/tools.ts";
import type { Script } from "../../script/parse.ts";
import { type CallSpec, skillFoldersOf } from "../call/call-spec.ts";
import type { Environment } from "../environment.ts";
import type { Capabilities } from "../executor-factory.ts";
import { hasCap, type RunLimits } from "./limits.ts";

const hasOwnCap = (call: CallSpec): boolean => hasCap(call.limits);

const usesNames = (call: CallSpec): boolean => call.as !== undefined || call.from !== undefined;

const borrowsTools = ({ tools }: CallSpec, { installedTools }: Environment): boolean =>
  tools.some((tool) => installedTools.has(tool) || isMcpTool(tool));

const opensSkills = (call: CallSpec): boolean => skillFoldersOf(call).length > 0;

export const needsOfCall = (call: CallSpec, env: Environment): Partial<Capabilities> => ({
  caps: hasOwnCap(call),
  storedTurns: usesNames(call),
  borrowedTools: borrowsTools(call, env),
  skillFiles: opensSkills(call),
});

export const declaresCap = ({ meta }: Script): boolean => Object.values(meta.pi.budgets ?? {}).some(hasCap);

export function needsOfLaunch(
  script: Script,
  grant: Grant,
  limits: RunLimits,
  calls: CallSpec[],
  env: Environment,
): Partial<Capabilities> {
  return {
    caps: hasCap(limits.budget) || declaresCap(script) || calls.some(hasOwnCap),
    guard: true,
    storedTurns: calls.some(usesNames),
    workspaces: hasWorkspace(grant),
    inPlace: grant.inPlace,
    borrowedTools: calls.some((call) => borrowsTools(call, env)),
    skillFiles: calls.some(opensSkills),
  };
}
