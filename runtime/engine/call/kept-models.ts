// --keep-finished: an answer that an earlier default model gave stands for the same call on today's.
import type { KeptDefault } from "../../store/record.ts";
import type { Environment } from "../environment.ts";
import { type CallDefaults, type CallSpec, specOf } from "./call-spec.ts";

/** The call as each of those defaults made it. Only its fingerprint is of use: the model need not exist any more. */
export function keptSpecsOf(
  options: Record<string, unknown>,
  defaults: CallDefaults,
  run: { defaults: CallDefaults; kept: KeptDefault[] },
  env: Environment,
): CallSpec[] {
  return run.kept.map(({ model: name, thinking }) => {
    const slash = name.indexOf("/");
    const model = { ...defaults.model.model, provider: name.slice(0, slash), id: name.slice(slash + 1) };
    const isPhasesOwn = defaults.model !== run.defaults.model;
    return specOf(options, { ...defaults, thinking, model: isPhasesOwn ? defaults.model : { model } }, env);
  });
}
