// What a script takes from its surroundings, as far as its source tells, and whether that is here.
import type { Program } from "acorn";
import { PERMISSIONS } from "../../../policy/ceiling.ts";
import { DEFAULT_TOOLS } from "../../../policy/tools.ts";
import { modelName } from "../../agents/models.ts";
import { messageOf } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import type { Environment } from "../../engine/environment.ts";
import { planLaunch, storedGrantOf } from "../../engine/launch/plan.ts";
import { childTargetOf } from "../../engine/workflow/children.ts";
import { findCallSites } from "../../script/call-sites.ts";
import type { Meta } from "../../script/meta.ts";
import type { Script } from "../../script/parse.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import type { Fact } from "../../ui/plan-text.ts";

const COMPUTED = "some that it computes";

function attempt(look: () => string, otherwise: string): string {
  try {
    return look();
  } catch {
    return otherwise;
  }
}

const listed = (names: string[]) => [...new Set(names)].join(", ");

/** The children that the source names. They are no part of it, and stay behind when it is copied. */
export function childrenOf(tree: Program): { name: string; isPath: boolean }[] {
  return findCallSites(tree).children.flatMap(({ target }) => {
    try {
      const child = childTargetOf(target);
      return "name" in child ? { name: child.name, isPath: false } : { name: child.scriptPath, isPath: true };
    } catch {
      return [];
    }
  });
}

/** `meta` is missing for a script that is refused as it stands. */
export function describeNeeds(tree: Program, meta: Meta | undefined, env: Environment): Fact[] {
  const { agents, maybes } = findCallSites(tree);
  const calls = agents.map(({ options }) => options);
  const valuesOf = (option: string) => [
    ...maybes.filter((maybe) => maybe.option === option).map(({ value }) => value),
    ...calls.filter((call) => option in call).flatMap((call) => call[option]),
  ];
  const describe = (values: unknown[], each: (name: string) => string) =>
    listed([...new Set(values)].map((value) => (typeof value === "string" ? each(value) : COMPUTED)));

  const modelOf = (name: string) =>
    name.toLowerCase() === "inherit"
      ? "inherit (your current model)"
      : `${name} (${attempt(() => modelName(env.models.choose(name).model), "no match here: set it in modelAliases")})`;
  const typeOf = (name: string) => {
    const { path = "built in", tools } = env.agentTypes.find(name).type;
    return tools ? `${path}, with ${tools.join(" ")}` : path;
  };
  const phaseModels = meta?.phases.flatMap(({ model }) => model ?? []) ?? [];
  const usesDefaults = calls.length === 0 || calls.some((call) => !("tools" in call));
  const defaults = `a call that names none gets ${DEFAULT_TOOLS.join(", ")}, unless you launch with --tools`;
  const permissions = PERMISSIONS.filter((permission) => meta?.pi.permissions?.[permission]);
  return [
    ["Policy", meta ? listed(permissions) || "read-only" : ""],
    ["Tools", [describe(valuesOf("tools"), String), usesDefaults && defaults].filter(Boolean).join("; ")],
    ["Models", describe([...phaseModels, ...valuesOf("model")], modelOf) || "your current model"],
    ["Agents", describe(valuesOf("agentType"), (name) => `${name} (${attempt(() => typeOf(name), "not found here")})`)],
    ["Children", listed(childrenOf(tree).map(({ name }) => name))],
  ];
}

/** Why a launch would be refused today, or what it would warn of. */
export async function describeReadiness(script: Script, env: Environment): Promise<Fact[]> {
  try {
    const { warnings } = await planLaunch({ by: "person", script, caps: {}, skipsMissingArgs: true }, env);
    return warnings.map((warning) => ["Warning", warning]);
  } catch (error) {
    return [["Not ready", headline(messageOf(error).split("\n")[0] as string, 600)]];
  }
}

/** The --tools that a person gave a run. Its script does not hold them. */
export function givenToolsOf(run: StoredRun): string[] | undefined {
  const { defaultTools } = storedGrantOf(run);
  return defaultTools.join() === DEFAULT_TOOLS.join() ? undefined : defaultTools;
}
