// From an agent() call as the script wrote it to exactly what will run.
import { relative, resolve, sep } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import { Type } from "typebox";
import { checkTools, DEFAULT_TOOLS, type Grant, isGranted, isReadOnly } from "../../policy/grant.ts";
import { isInside, realLocation } from "../../policy/paths.ts";
import { messageOf, WorkflowError } from "../../policy/support/errors.ts";
import { AnyJsonSchema, Format, type JsonSchema, PositiveInteger } from "../../policy/support/format.ts";
import { hashJson, sha256 } from "../../policy/support/hash.ts";
import type { AgentType } from "../agents/agent-definition.ts";
import { THINKING_LEVELS, type Thinking } from "../agents/executor.ts";
import { type ModelChoice, modelName } from "../agents/models.ts";
import { compileSchema } from "../script/schema.ts";
import type { Environment } from "./environment.ts";

const Name = Type.Unsafe<string | number>({ type: ["string", "number"] });
const OPTIONS = {
  label: Name,
  phase: Name,
  schema: AnyJsonSchema,
  tools: Type.Array(Type.String()),
  model: Type.String(),
  thinking: Type.Enum(THINKING_LEVELS),
  effort: Type.Enum(THINKING_LEVELS),
  agentType: Type.String(),
  maxTokens: PositiveInteger(),
  maxTurns: PositiveInteger(),
  timeoutMs: PositiveInteger(),
  cwd: Type.String(),
  isolation: Type.Enum(["worktree"]),
  gate: Type.String(),
};
export const OPTION_NAMES = Object.keys(OPTIONS);
const optionsFormat = new Format(Type.Partial(Type.Object(OPTIONS)));

export interface CallSpec {
  type: AgentType;
  model: Model<Api>;
  thinking: Thinking;
  tools: string[];
  schema: JsonSchema | undefined;
  /** Relative to the project. */
  cwd: string;
  /** Only the limits that the call or its agent type states. */
  limits: { maxTokens: number | undefined; maxTurns: number | undefined; timeoutMs: number | undefined };
  warnings: string[];
}

export interface CallDefaults {
  grant: Grant;
  model: ModelChoice;
  thinking: Thinking;
}

const invalid = (message: string) => new WorkflowError("invalid_call", message);

function chooseModel(type: AgentType, named: string | undefined, { models }: Environment): ModelChoice | undefined {
  if (!type.model) return named && named.toLowerCase() !== "inherit" ? models.choose(named) : undefined;
  try {
    return models.choose(type.model);
  } catch (error) {
    throw invalid(`${type.path}: ${messageOf(error)}`);
  }
}

function chooseTools(
  type: AgentType,
  named: string[] | undefined,
  grant: Grant,
): { tools: string[]; warnings: string[] } {
  const suitsType = (tool: string) => !type.disallowedTools?.includes(tool) && (!type.isReadOnly || isReadOnly(tool));
  if (named) {
    checkTools(named, grant);
    const barred = named.find((tool) => !suitsType(tool));
    if (barred) throw new WorkflowError("policy_denied", `The agent type ${type.name} may not use ${barred}.`);
    return { tools: [...new Set(named)], warnings: [] };
  }
  const wanted = (
    type.tools ?? (type.isReadOnly ? [...DEFAULT_TOOLS, ...grant.defaultTools] : grant.defaultTools)
  ).filter(suitsType);
  const cut = wanted.filter((tool) => !isGranted(tool, grant));
  return {
    tools: [...new Set(wanted.filter((tool) => !cut.includes(tool)))],
    warnings:
      cut.length > 0
        ? [`The agent type ${type.name} runs without ${cut.join(", ")}: this run does not grant that.`]
        : [],
  };
}

function checkSchema(schema: JsonSchema | undefined): void {
  try {
    if (schema !== undefined) compileSchema(schema);
  } catch (error) {
    throw invalid(`schema is not a valid JSON Schema: ${messageOf(error)}.`);
  }
}

function folderOf(cwd: string | undefined, project: string): string {
  if (!cwd) return ".";
  const folder = resolve(project, cwd);
  if (!isInside(project, folder) || !isInside(realLocation(project), realLocation(folder))) {
    throw new WorkflowError("policy_denied", `cwd must be a folder inside the project, but "${cwd}" leads outside it.`);
  }
  return relative(project, folder).replaceAll(sep, "/") || ".";
}

/** Throws `invalid_call` or `policy_denied`. It spends nothing, so the literal options of a script go through it too. */
export function specOf(given: Record<string, unknown>, defaults: CallDefaults, env: Environment): CallSpec {
  const options = optionsFormat.parse(given, "invalid_call", "agent()");
  if (options.thinking && options.effort && options.thinking !== options.effort) {
    throw invalid("thinking and effort are the same option, and here they differ. Give one.");
  }
  if (options.gate !== undefined) checkTools(["bash"], defaults.grant);
  checkSchema(options.schema);
  const type = env.agentTypes.find(options.agentType || undefined);
  const { model, thinking } = chooseModel(type, options.model, env) ?? defaults.model;
  return {
    type,
    model,
    thinking: type.thinking ?? options.thinking ?? options.effort ?? thinking ?? defaults.thinking,
    ...chooseTools(type, options.tools, defaults.grant),
    schema: options.schema,
    cwd: folderOf(options.cwd, env.project),
    limits: { maxTokens: options.maxTokens, maxTurns: type.maxTurns ?? options.maxTurns, timeoutMs: options.timeoutMs },
  };
}

/** Covers all that can change the answer. Stored runs depend on it: for an existing call it must never change. */
export function fingerprintOf(prompt: string, { type, model, thinking, tools, schema, cwd, limits }: CallSpec): string {
  return hashJson({
    prompt: sha256(prompt),
    // A built-in type counts by name, so that a release may reword it.
    agent: type.path ? sha256(type.instructions) : type.name,
    model: modelName(model),
    ...{ thinking, tools: tools.toSorted(), schema, cwd, limits },
  }).slice(0, 32);
}
