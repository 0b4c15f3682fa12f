// What a launch needs beyond the ceiling, and the offer to allow it.
import { describeAddition, storeAddition } from "../../../policy/additions.ts";
import {
  type Addition,
  type Ceiling,
  loadCeiling,
  PERMISSIONS,
  PROGRAM,
  projectPolicyPath,
  raisedBy,
} from "../../../policy/ceiling.ts";
import { permissionsFor } from "../../../policy/grant.ts";
import { checkSimpleCommand, isListed, wordsOf } from "../../../policy/shell-rule.ts";
import { isPattern, parseRule } from "../../../policy/tool-rules.ts";
import { isMcpTool, isOwnTool } from "../../../policy/tools.ts";
import { isCovered } from "../../../policy/wildcard.ts";
import { WorkflowError } from "../../common/errors.ts";
import { findCallSites } from "../../script/call-sites.ts";
import type { Environment } from "../environment.ts";
import type { FrontEnd } from "../front-end.ts";
import { type LaunchRequest, planLaunch, sourcesOf, toolWishesOf } from "./plan.ts";
import { UNSANDBOXED } from "./workspace-plan.ts";

const isText = (value: unknown) => typeof value === "string";
/** As a policy can list it. */
const isName = (value: unknown): value is string => isText(value) && new RegExp(`^${PROGRAM}$`).test(value);

function programOf(command: unknown): unknown {
  if (Array.isArray(command)) return command[0];
  const words = isText(command) ? wordsOf(command) : "";
  return isText(words) ? undefined : words[0]?.text;
}

/** As far as the sources and the args show. What is wrong with them is for the plan to say. */
function needsOf(request: LaunchRequest, env: Environment) {
  const { script, args, children, spokenFor } = sourcesOf(request, env);
  const { defaultTools = [], inPlace } = toolWishesOf(request, script);
  const asked = [script, ...spokenFor].map(({ meta }) =>
    permissionsFor({ permissions: meta.pi.permissions, defaultTools }),
  );
  const permissions = PERMISSIONS.filter((permission) => asked.some((each) => each[permission]));
  const sites = [script, ...children.values()].map(({ tree }) => findCallSites(tree));
  const calls = sites.flatMap(({ agents }) => agents.map(({ options }) => options));
  const rules = [...defaultTools, ...calls.flatMap(({ tools }) => tools)].filter(isText).map(parseRule);
  const gates = calls.filter((options) => "gate" in options).map(({ gate }) => gate);
  const started = sites.flatMap(({ commands }) => commands.map(({ program }) => program));
  const runsCommands = permissions.includes("shell");
  const givenGate: unknown = runsCommands && [...gates, ...started].includes(undefined) ? Object(args).gate : undefined;
  // A rule only admits a command, so a user who has chosen their programs is not asked for more.
  const admitted = env.ceiling.permissions.shell ? [] : rules.filter(({ tool }) => tool === "bash");
  const programs = [
    ...[...gates, givenGate].map(programOf),
    ...started,
    ...admitted.map(({ specifier }) => specifier?.split(/[\s:]/)[0]),
  ];
  const isExtensions = (tool: string) => !isOwnTool(tool) && (env.installedTools.has(tool) || isMcpTool(tool));
  return {
    workflow: script.meta.name,
    permissions,
    inPlace,
    givenGate,
    programs: runsCommands ? programs.filter(isName) : [],
    tools: rules.map(({ tool }) => tool).filter((tool) => isName(tool) && !isPattern(tool) && isExtensions(tool)),
  };
}

function missingFrom(ceiling: Ceiling, needs: ReturnType<typeof needsOf>): Addition {
  const barred = needs.permissions.filter((permission) => !ceiling.permissions[permission]);
  const { allowlist } = ceiling.shell;
  return {
    permissions: Object.fromEntries(barred.map((permission) => [permission, true])),
    shellAllowlist: [...new Set(needs.programs)].filter((program) => allowlist && !isListed(program, allowlist)),
    // No source shows its hosts, and with none the permission is of no use.
    networkAllowlist:
      barred.includes("network") && !ceiling.sources.userFile?.networkAllowlist?.length && ceiling.hosts.length === 0
        ? ["*"]
        : [],
    extensionTools: [...new Set(needs.tools)].filter((tool) => !isCovered(tool, ceiling.extensionTools)),
    allowInPlace: needs.inPlace && !ceiling.allowInPlace,
  };
}

/** Gives the environment to plan in. Where nobody answers it is the same, and the plan refuses what it must. */
export async function offerWhatIsMissing(
  request: LaunchRequest,
  env: Environment,
  frontEnd: FrontEnd,
  signal?: AbortSignal,
): Promise<Environment> {
  const { ceiling, project } = env;
  if (ceiling.problems.length > 0) return env;
  const needs = needsOf(request, env);
  const addition = missingFrom(ceiling, needs);
  const missing = describeAddition(addition);
  if (missing.length === 0) return env;

  // Nobody is asked to allow something for a launch that would be refused all the same.
  const raised = raisedBy(ceiling, addition);
  const { shellAllowlist, extensionTools } = missingFrom(raised, needs);
  const forbidden = describeAddition({ shellAllowlist, extensionTools });
  if (forbidden.length > 0) {
    const reason = `${projectPolicyPath(project)} forbids what ${needs.workflow} needs. Change it there.`;
    throw new WorkflowError("policy_denied", [reason, ...forbidden].join("\n"));
  }
  await planLaunch(request, { ...env, ceiling: raised });
  const { allowlist, isSandboxed } = raised.shell;
  if (allowlist && isText(needs.givenGate) && needs.givenGate) checkSimpleCommand(needs.givenGate, allowlist);

  if (needs.permissions.includes("shell") && allowlist?.length === 0)
    missing.push("No program is allowed yet. /workflow-setup lists them.");
  else if (needs.permissions.includes("shell") && !isSandboxed) missing.push(UNSANDBOXED);
  const scope = await frontEnd.ask({ type: "raise_ceiling", workflow: needs.workflow, project, missing }, signal);
  if (scope === undefined) return env;
  if (scope === "cancel") {
    // The same refusal as with nobody there, where there is one.
    await planLaunch(request, env);
    throw new WorkflowError(
      "policy_denied",
      [`${needs.workflow} needs more than is allowed. Nothing has run.`, ...describeAddition(addition)].join("\n"),
    );
  }
  const { places } = ceiling.sources;
  await storeAddition(places.agentDir, places.project, scope, addition);
  return { ...env, ceiling: loadCeiling(places) };
}
