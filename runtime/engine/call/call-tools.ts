// Which tools a call gets, and which commands its bash may run. A restriction holds, or the call is refused.
import type { Clamp } from "../../../policy/clamp.ts";
import { type Grant, objectionTo, toolsWithin } from "../../../policy/grant.ts";
import {
  formatRule,
  isPattern,
  matchesTool,
  parseRule,
  partialRules,
  restricts,
  type ToolRule,
} from "../../../policy/tool-rules.ts";
import { CLAUDE_TOOLS, DEFAULT_TOOLS, isOwnTool, isReadOnly, OWN_TOOLS } from "../../../policy/tools.ts";
import type { AgentType } from "../../agents/agent-definition.ts";
import { WorkflowError } from "../../common/errors.ts";
import { didYouMean, slipFor } from "../../common/text.ts";

type Installed = ReadonlyMap<string, unknown>;

interface ToolOptions {
  tools?: string[];
  disallowedTools?: string[];
  bashCommandClamp?: string[];
}

export interface CallTools {
  tools: string[];
  /** Absent unless it has bash, and a rule limits that. */
  clamps: Clamp[] | undefined;
  warnings: string[];
}

export const NO_SEARCH_TOOL =
  "WebResearch agents have no search tool, so they can only open pages that they are given or already know. " +
  "Install one, such as web_search, and add it to extensionTools in workflow-policy.json.";

const denied = (message: string) => new WorkflowError("policy_denied", message);
const invalid = (message: string) => new WorkflowError("invalid_call", message);
const rulesOf = (entries: readonly string[] = []) => entries.map(parseRule);
const namesIn = (entries: readonly string[]) => [...new Set(rulesOf(entries).map(({ tool }) => tool))];

/** Throws unless the grant has each tool, and something for each pattern. */
export function checkTools(entries: readonly string[], grant: Grant, installed: Installed): void {
  for (const name of namesIn(entries)) {
    const objection = isPattern(name) ? undefined : objectionTo(name, grant, installed);
    if (objection) throw objection;
    if (toolsWithin(grant, name, installed).length === 0)
      throw denied(`"${name}" matches no tool that this run may use. See extensionTools in workflow-policy.json.`);
  }
}

const passesFor = (type: AgentType, denials: ToolRule[]) => (tool: string) =>
  (!type.isReadOnly || isReadOnly(tool)) && !denials.some((rule) => restricts(rule.tool, tool));

/** In a definition, "*" stands for the run's default tools. */
const ownListOf = ({ tools }: AgentType) => (tools?.includes("*") ? undefined : tools);

/** What the first list that is given asks for and the grant has, and what of a type's list the grant lacks. */
function wantedTools(type: AgentType, named: string[] | undefined, grant: Grant, installed: Installed) {
  if (named) checkTools(named, grant, installed);
  const isBuiltIn = type.path === undefined;
  const listed = named ?? ownListOf(type);
  const names = namesIn(listed ?? [...(type.isReadOnly && isBuiltIn ? DEFAULT_TOOLS : []), ...grant.defaultTools]);
  const found = names.map((name) => toolsWithin(grant, name, installed));
  const isTaken = (tool: string) => !type.limitsExtensions || isOwnTool(tool) || (listed && names.includes(tool));
  return {
    wanted: [...new Set(found.flat())].filter(isTaken),
    // A built-in type names extensions' tools only in case the user has them.
    missed: names.filter((name, index) => found[index]?.length === 0 && (!isBuiltIn || isOwnTool(name))),
  };
}

/** A name that no tool has takes nothing away. If it is nearly that of a tool which the agent keeps, it is a slip. */
function refuseMisspelt(denials: ToolRule[], tools: string[], installed: Installed): void {
  for (const { tool } of denials) {
    const isKnown = [...OWN_TOOLS, ...CLAUDE_TOOLS, ...installed.keys()].some((name) => matchesTool(tool, name));
    const nearest = isKnown || /[_*]/.test(tool) ? "" : didYouMean(tool, tools);
    if (nearest) throw invalid(`disallowedTools has "${tool}", which is no tool.${nearest}`);
  }
}

function refuseUnenforceable(type: AgentType, partial: ToolRule[], tools: string[]): void {
  const wayOut = (tool: string) => `Remove that, or put ${tool} in disallowedTools.`;
  for (const tool of tools) {
    const rule = partial.find((each) => each.tool !== "bash" && matchesTool(each.tool, tool));
    if (rule)
      throw denied(`${formatRule(rule)} cannot be enforced: only Bash takes a rule in parentheses. ${wayOut(tool)}`);
    if (type.hookedTools?.some((pattern) => restricts(pattern, tool)))
      throw denied(`${type.path} guards ${tool} with a PreToolUse hook, and hooks do not run here. ${wayOut(tool)}`);
  }
}

function clampOf(entries: string[]): Clamp {
  return rulesOf(entries).map(({ tool, specifier }, index) => {
    if (tool === "bash" && specifier) return specifier;
    throw invalid(`bashCommandClamp takes rules such as "Bash(git diff:*)", but has "${entries[index]}".`);
  });
}

const commandsIn = (rules: ToolRule[]): Clamp =>
  rules.flatMap(({ tool, specifier }) => (tool === "bash" && specifier) || []);

export function chooseTools(type: AgentType, options: ToolOptions, grant: Grant, installed: Installed): CallTools {
  const byType = rulesOf(type.disallowedTools);
  const denials = [...byType, ...rulesOf(options.disallowedTools)];
  const isLeft = passesFor(type, denials);
  const { wanted, missed } = wantedTools(type, options.tools, grant, installed);
  const barred = namesIn(options.tools ?? []).find((name) => !isPattern(name) && !passesFor(type, byType)(name));
  if (barred) throw denied(`The agent type ${type.name} may not use ${barred}.`);
  const tools = wanted.filter(isLeft);
  refuseMisspelt(denials, tools, installed);

  // A list limits a tool even where another list has given it.
  const limits = [grant.defaultTools, type.tools, options.tools].map((list) => partialRules(rulesOf(list)));
  refuseUnenforceable(type, limits.flat(), tools);
  const clamps = limits.map(commandsIn).filter((rules) => rules.length > 0);
  if (options.bashCommandClamp) clamps.push(clampOf(options.bashCommandClamp));

  const lacking = missed.filter(isLeft);
  const warnings = partialRules(denials)
    .filter((rule) => wanted.some((tool) => restricts(rule.tool, tool)))
    .map((rule) => `disallowedTools has ${formatRule(rule)}, which takes all of ${rule.tool} away.`);
  if (lacking.length > 0)
    warnings.push(`The agent type ${type.name} runs without ${lacking.join(", ")}: this run does not grant that.`);
  const isWebResearch = type.path === undefined && type.name === "WebResearch";
  if (isWebResearch && !options.tools && wanted.every(isOwnTool)) warnings.push(NO_SEARCH_TOOL);
  return {
    tools,
    clamps: tools.includes("bash") && clamps.length > 0 ? clamps.map((rules) => rules.toSorted()) : undefined,
    warnings,
  };
}

/** Other unknown options are ignored, but to ignore one of these would leave the agent unrestricted. */
export function refuseMisspeltRestriction(option: string): void {
  // Scripts for Claude Code often have a `timeout`, which has no effect there either.
  const limit = option !== "timeout" && slipFor(option, ["maxTokens", "maxTurns", "timeoutMs"]);
  if (limit) throw invalid(`agent() has no option "${option}". Did you mean "${limit}"?`);
  if (!/^dis+al+owe?d?_?(tools?)?$|^(den(y|ied)|excluded?)_?tools?$|^(bash|command)\w*clamps?$/i.test(option)) return;
  throw invalid(`agent() has no option "${option}". The restrictions are disallowedTools and bashCommandClamp.`);
}

/**
 * An agent definition as a consent covers it. Stored consents depend on it: a part stands only where it bears on what
 * an agent of this run can do, so that a consent outlasts our learning to read more of a file.
 */
export function consentViewOf(type: AgentType, grant: Grant, installed: Installed): object {
  const { name, path, instructions, model, thinking, maxTurns } = type;
  const { write, shell } = grant.permissions;
  const ifAny = (list: string[]) => (list.length > 0 ? list : undefined);
  const listed = ownListOf(type);
  const tools = listed && namesIn(listed);
  return {
    name,
    path,
    instructions,
    model,
    thinking,
    maxTurns,
    tools,
    disallowedTools: type.disallowedTools && namesIn(type.disallowedTools),
    matched: ifAny((tools ?? []).filter(isPattern).flatMap((pattern) => toolsWithin(grant, pattern, installed))),
    commands:
      shell && passesFor(type, rulesOf(type.disallowedTools))("bash")
        ? ifAny(commandsIn(partialRules(rulesOf(type.tools))))
        : undefined,
    isReadOnly: write || shell || grant.extensionTools ? type.isReadOnly : undefined,
    isIsolated: write || shell ? type.isIsolated : undefined,
    limitsExtensions: grant.extensionTools && type.limitsExtensions,
  };
}
