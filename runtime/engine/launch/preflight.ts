// The checks that need no more than the source, so that a script is refused before it spends anything.

import { toolsWithin } from "../../../policy/grant.ts";
import { isOwnTool } from "../../../policy/tools.ts";
import type { AgentType } from "../../agents/agent-definition.ts";
import { failureOf, messageOf, WorkflowError } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import { findCallSites } from "../../script/call-sites.ts";
import type { Script } from "../../script/parse.ts";
import { compileSchema } from "../../script/schema.ts";
import { sourceError } from "../../script/source-error.ts";
import { type CallDefaults, type CallSpec, OPTION_NAMES, specOf } from "../call/call-spec.ts";
import { NO_SEARCH_TOOL } from "../call/call-tools.ts";
import { checkCommand } from "../call/plain-spec.ts";
import type { Environment } from "../environment.ts";

/** As at run time: an empty option is none, and a label or a phase may be anything. */
const isChecked = ([name, value]: [string, unknown]) =>
  OPTION_NAMES.includes(name) && name !== "label" && name !== "phase" && (Boolean(value) || value === 0);

/** Each agent() call as far as its literal options tell, and each model or agent type that a call may use. */
export function preflight(script: Script, defaults: CallDefaults, env: Environment): CallSpec[] {
  const at = <T>(offset: number, check: () => T): T => {
    try {
      return check();
    } catch (error) {
      const { kind, message } = failureOf(error, "invalid_script");
      throw sourceError(script, offset, kind, message, error);
    }
  };
  const { phases, pi } = script.meta;
  const metaOffset = script.tree.body[0]?.start ?? 0;
  const byPhase = phases.flatMap(({ model }) => (model ? at(metaOffset, () => specOf({ model }, defaults, env)) : []));
  at(metaOffset, () => inputValidatorOf(pi.inputSchema));

  const sites = findCallSites(script.tree);
  const calls = sites.agents.map(({ offset, options }) => {
    const literal = Object.entries(options).filter(isChecked);
    return at(offset, () => specOf(Object.fromEntries(literal), defaults, env));
  });
  for (const { offset, program } of sites.commands)
    at(offset, () => checkCommand(typeof program === "string" ? [program] : undefined, defaults.grant));
  // The script may never take that branch, so a fault in it is a warning.
  const maybes = [...new Map(sites.maybes.map((maybe) => [`${maybe.option} ${maybe.value}`, maybe])).values()].map(
    ({ option, value }) => {
      try {
        return specOf({ [option]: value }, defaults, env);
      } catch (error) {
        const warning = `A call with ${option} "${value}" will fail if it is reached. ${messageOf(error)}`;
        return { ...specOf({}, defaults, env), warnings: [warning] };
      }
    },
  );
  // A computed `tools` may name any extension's tool that the run has. If it does not, the call warns when it is made.
  const maySearch = !toolsWithin(defaults.grant, "*", env.installedTools).every(isOwnTool);
  return [...byPhase, ...calls, ...maybes].map((call) =>
    maySearch ? { ...call, warnings: call.warnings.filter((warning) => warning !== NO_SEARCH_TOOL) } : call,
  );
}

function inputValidatorOf(schema: Script["meta"]["pi"]["inputSchema"]) {
  try {
    return schema === undefined ? undefined : compileSchema(schema);
  } catch (error) {
    throw new Error(`meta.pi.inputSchema is not a valid JSON Schema: ${messageOf(error)}.`, { cause: error });
  }
}

export function checkArgs({ meta }: Script, args: unknown): void {
  const validate = inputValidatorOf(meta.pi.inputSchema);
  // No args at all suit a schema whose properties are all optional.
  if (!validate || (args === undefined && validate({}, "args").length === 0)) return;
  const problems = validate(args, "args");
  if (problems.length === 0) return;
  const missing = args === undefined ? validate({}, "args").filter((problem) => problem.endsWith("is missing.")) : [];
  const detail = (missing.length > 0 ? missing : problems).join(" ");
  // It tends to have an example.
  const use = meta.whenToUse ? `\n${headline(meta.whenToUse, 300)}` : "";
  throw new WorkflowError("invalid_args", `The args do not meet the inputSchema of ${meta.name}: ${detail}${use}`);
}

/** The definitions that the calls name, each once. */
export const definitionsOf = (calls: readonly CallSpec[]): AgentType[] =>
  [...new Set(calls.map(({ type }) => type))].filter((type) => type.path);
