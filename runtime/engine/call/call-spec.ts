// From an agent() call as the script wrote it to exactly what will run.

import { relative, resolve, sep } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import { Type } from "typebox";
import type { Grant } from "../../../policy/grant.ts";
import { SKILL_READERS } from "../../../policy/guard.ts";
import { isInside, realLocation } from "../../../policy/paths.ts";
import { checkSimpleCommand } from "../../../policy/shell-rule.ts";
import { changesFiles } from "../../../policy/tools.ts";
import type { AgentType } from "../../agents/agent-definition.ts";
import { type AttemptSpec, THINKING_LEVELS, type Thinking } from "../../agents/executor.ts";
import type { ModelChoice } from "../../agents/model-match.ts";
import { modelName } from "../../agents/models.ts";
import { identitiesOf, type Skill } from "../../agents/skills.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { isBinary, NotText } from "../../common/files.ts";
import { AnyJsonSchema, Format, type JsonSchema, Nullable, PositiveInteger } from "../../common/format.ts";
import { hashJson, sha256 } from "../../common/hash.ts";
import { compileSchema } from "../../script/schema.ts";
import type { Environment } from "../environment.ts";
import { type CallTools, chooseTools } from "./call-tools.ts";

/** Less would give up requests that are on their way, and pay for them again. */
const MIN_STALL_MS = 1000;

const Name = Type.Unsafe<string | number>({ type: ["string", "number"] });
const OPTIONS = {
  label: Name,
  phase: Name,
  schema: AnyJsonSchema,
  tools: Type.Array(Type.String()),
  disallowedTools: Type.Array(Type.String()),
  bashCommandClamp: Type.Array(Type.String()),
  model: Type.String(),
  escalateTo: Type.String(),
  thinking: Type.Enum(THINKING_LEVELS),
  effort: Type.Enum(THINKING_LEVELS),
  agentType: Type.String(),
  skills: Type.Array(Type.String()),
  maxTokens: PositiveInteger(),
  maxTurns: PositiveInteger(),
  timeoutMs: PositiveInteger(),
  // Infinity comes as null.
  stallMs: Nullable(Type.Number({ minimum: 0 })),
  cwd: Type.String(),
  isolation: Type.Enum(["worktree"]),
  gate: Type.String(),
  as: Type.String({ minLength: 1 }),
  from: Type.String({ minLength: 1 }),
};
export const OPTION_NAMES = Object.keys(OPTIONS);
const optionsFormat = new Format(Type.Partial(Type.Object(OPTIONS)));

export interface CallSpec {
  type: AgentType;
  skills: Skill[];
  model: Model<Api>;
  thinking: Thinking;
  /** For a second attempt. It is in no fingerprint, so finished calls stand when it is added. */
  escalation: Pick<CallSpec, "model" | "thinking"> | undefined;
  tools: string[];
  clamps: CallTools["clamps"];
  gate: string | undefined;
  /** It may change files, by a tool or by its gate. */
  isWriter: boolean;
  /** Its change is kept apart. */
  isIsolated: boolean;
  grant: Grant;
  schema: JsonSchema | undefined;
  /** Relative to the project. */
  cwd: string;
  contextFiles: AttemptSpec["contextFiles"];
  date: string;
  /** Only the limits that the call or its agent type states. */
  limits: { maxTokens: number | undefined; maxTurns: number | undefined; timeoutMs: number | undefined };
  /** In place of the setting. It changes no answer, so it is in no fingerprint. */
  stallMs: number | undefined;
  /** The name that its conversation gets, and that of the one which it goes on from. */
  as: string | undefined;
  from: string | undefined;
  warnings: string[];
}

export interface CallDefaults {
  grant: Grant;
  model: ModelChoice;
  /** By --phase-model, and the one of them that is for the call's phase. */
  phaseModels?: (ModelChoice & { phase: string })[];
  chosenModel?: ModelChoice;
  /** By --escalate-to. */
  escalateTo?: ModelChoice | undefined;
  thinking: Thinking;
  /** The day on which the run began. It is in no fingerprint, so an answer outlasts it. */
  date: string;
}

const invalid = (message: string) => new WorkflowError("invalid_call", message);

/** The words by which a script says that it leaves an option as it is. */
const UNSET = { thinking: "inherit", effort: "inherit", isolation: "none" };

/** Keywords count in any letter case. */
function respelled(given: Record<string, unknown>): Record<string, unknown> {
  const options = { ...given };
  for (const [name, unset] of Object.entries(UNSET)) {
    const word = typeof given[name] === "string" && given[name].trim().toLowerCase();
    if (word) options[name] = word === unset ? undefined : word;
  }
  return options;
}

function chooseModel(type: AgentType, named: string | undefined, { models }: Environment): ModelChoice | undefined {
  if (!type.model) return named && named.toLowerCase() !== "inherit" ? models.choose(named) : undefined;
  try {
    return models.choose(type.model);
  } catch (error) {
    throw invalid(`${type.path}: ${messageOf(error)}`);
  }
}

/** The host holds the command to the shell rule again. This is so that the refusal comes before the agent is paid. */
function checkGate(gate: string | undefined, { shell }: Grant): void {
  if (gate === undefined) return;
  if (!shell)
    throw new WorkflowError(
      "policy_denied",
      "gate needs the shell permission. Declare it in meta: pi: { permissions: { shell: true } }.",
    );
  if (shell.allowlist) checkSimpleCommand(gate, shell.allowlist);
}

export function checkSchema(schema: JsonSchema | undefined): void {
  try {
    if (schema !== undefined) compileSchema(schema);
  } catch (error) {
    throw invalid(`schema is not a valid JSON Schema: ${messageOf(error)}.`);
  }
}

export function folderOf(cwd: string | undefined, project: string): string {
  if (!cwd) return ".";
  const folder = resolve(project, cwd);
  if (!isInside(project, folder) || !isInside(realLocation(project), realLocation(folder))) {
    throw new WorkflowError("policy_denied", `cwd must be a folder inside the project, but "${cwd}" leads outside it.`);
  }
  return relative(project, folder).replaceAll(sep, "/") || ".";
}

const INSTRUCTIONS = /(\.mdc?|rules)$/i;

/** An agent must not work without the project's rules, nor with garbage in their place. */
export function contextFilesOf(cwd: string, env: Environment): CallSpec["contextFiles"] {
  const files = [...env.contextFiles, ...(env.contextFilesBelow?.(cwd) ?? [])];
  const garbled = files.find(({ content }) => isBinary(content));
  if (garbled) throw new NotText(garbled.path, "it is not UTF-8 text. Save it as UTF-8");
  // A pull request can make AGENTS.md a link to .env.
  const linked = files.find(({ path }) => isInside(env.project, path) && !INSTRUCTIONS.test(realLocation(path)));
  if (linked)
    throw new WorkflowError(
      "policy_denied",
      `${linked.path} is a link to a file that is not Markdown, and may be secret.`,
    );
  return files;
}

/** Throws `invalid_call` or `policy_denied`. It spends nothing, so the literal options of a script go through it too. */
export function specOf(given: Record<string, unknown>, defaults: CallDefaults, env: Environment): CallSpec {
  const options = optionsFormat.parse(respelled(given), "invalid_call", "agent()");
  if (options.thinking && options.effort && options.thinking !== options.effort) {
    throw invalid("thinking and effort are the same option, and here they differ. Give one.");
  }
  checkGate(options.gate, defaults.grant);
  checkSchema(options.schema);
  const { type, warnings: ofType } = env.agentTypes.find(options.agentType || undefined);
  const { skills, warnings: ofSkills } = env.agentTypes.skillsOf(type, options.skills);
  const { model, thinking } = defaults.chosenModel ?? chooseModel(type, options.model, env) ?? defaults.model;
  const { tools, clamps, warnings } = chooseTools(type, options, defaults.grant, env.installedTools);
  const isWriter = tools.some(changesFiles) || options.gate !== undefined;
  const isIsolated = isWriter && (options.isolation === "worktree" || type.isIsolated === true);
  if (isIsolated && defaults.grant.inPlace)
    warnings.push("isolation has no effect in place: the agents share the checkout.");
  const cwd = folderOf(options.cwd, env.project);
  const level =
    defaults.chosenModel?.thinking ??
    type.thinking ??
    options.thinking ??
    options.effort ??
    thinking ??
    defaults.thinking;
  const stronger = options.escalateTo ? env.models.choose(options.escalateTo) : defaults.escalateTo;
  const escalation = stronger && { model: stronger.model, thinking: stronger.thinking ?? level };
  const isOther = escalation && (modelName(escalation.model) !== modelName(model) || escalation.thinking !== level);
  return {
    type,
    skills,
    model,
    thinking: level,
    escalation: isOther ? escalation : undefined,
    tools,
    clamps,
    warnings: [...ofType, ...ofSkills, ...warnings],
    isWriter,
    gate: options.gate,
    grant: defaults.grant,
    isIsolated,
    schema: options.schema,
    stallMs: options.stallMs ? Math.max(options.stallMs, MIN_STALL_MS) : undefined,
    as: options.as,
    from: options.from,
    cwd,
    contextFiles: contextFilesOf(cwd, env),
    date: defaults.date,
    limits: { maxTokens: options.maxTokens, maxTurns: type.maxTurns ?? options.maxTurns, timeoutMs: options.timeoutMs },
  };
}

/**
 * Covers all that can change the answer. `tree` is the code that the call sees, once that differs from the run's base.
 * `source` is the very call that it forks.
 * Stored runs depend on it: for an existing call it must never change.
 */
export function fingerprintOf(prompt: string, spec: CallSpec, tree?: string, source?: string): string {
  const { type, model, thinking, tools, schema, cwd, limits, gate, isWriter, grant } = spec;
  return hashJson({
    prompt: sha256(prompt),
    // A built-in type counts by name, so that a release may reword it.
    agent: type.path ? sha256(type.instructions) : type.name,
    skills: identitiesOf(spec.skills),
    model: modelName(model),
    // What a writer did in the checkout is in no worktree, and the other way round.
    inPlace: isWriter ? grant.inPlace : undefined,
    thinking,
    tools: tools.toSorted(),
    clamps: spec.clamps,
    schema,
    cwd,
    limits,
    gate,
    tree,
    source,
  }).slice(0, 32);
}

/** Those that the agent has a way to open. */
export const skillFoldersOf = ({ skills, tools }: CallSpec): string[] =>
  tools.some((tool) => tool === "bash" || SKILL_READERS.has(tool)) ? skills.flatMap(({ folder }) => folder ?? []) : [];
