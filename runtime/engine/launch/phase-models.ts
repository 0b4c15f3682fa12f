// --phase-model: a person's choice of model for a phase, which holds over whatever the script names.
import type { ModelChoice } from "../../agents/model-match.ts";
import { modelName } from "../../agents/models.ts";
import { WorkflowError } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import type { Script } from "../../script/parse.ts";
import type { RunRecord } from "../../store/record.ts";
import type { Environment } from "../environment.ts";

/** `phase` is its title in lower case. */
export type PhaseModel = ModelChoice & { phase: string };

export const choiceName = ({ model, thinking }: ModelChoice): string =>
  modelName(model) + (thinking ? `:${thinking}` : "");

export const storedFormOf = (chosen: PhaseModel[] = []): RunRecord["phaseModels"] =>
  chosen.length > 0 ? chosen.map((each) => ({ phase: each.phase, model: choiceName(each) })) : undefined;

function parse(typed: string, scripts: Script[]): [phase: string, model: string] {
  const [, title, model] = /^\s*(.*\S)\s*=\s*([^=\s]+)\s*$/.exec(typed) ?? [];
  if (!title || !model)
    throw new WorkflowError(
      "usage",
      `--phase-model takes a phase and a model, as in Verify=opus:high, but is "${typed}".`,
    );
  const phase = title.toLowerCase();
  // A script may begin a phase that its meta does not list.
  const isQuoted = (source: string) =>
    [`"${phase}"`, `'${phase}'`, `\`${phase}\``].some((text) => source.includes(text));
  const titles = scripts.flatMap(({ meta }) => meta.phases.map((each) => each.title));
  if (
    titles.some((each) => each.toLowerCase() === phase) ||
    scripts.some(({ source }) => isQuoted(source.toLowerCase()))
  )
    return [phase, model];
  const known = titles.length > 0 ? ` It has: ${someOf(titles, 10)}.` : "";
  throw new WorkflowError("usage", `--phase-model: the script names no phase "${title}".${known}`);
}

/** Those of the run that is continued stand, unless they are given anew. "inherit" takes one back. */
export function phaseModelsOf(
  typed: string[] = [],
  stored: RunRecord | undefined,
  scripts: Script[],
  env: Environment,
): PhaseModel[] {
  const earlier = stored?.phaseModels?.map(({ phase, model }) => [phase, model] as const) ?? [];
  return [...new Map([...earlier, ...typed.map((each) => parse(each, scripts))])]
    .filter(([, model]) => model.toLowerCase() !== "inherit")
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([phase, model]) => ({ phase, ...env.allModels.choose(model) }));
}
