// How many of a stored run's calls will replay. No script runs before approval, so often only a bound is known.
import { isDeepStrictEqual } from "node:util";
import { modelName } from "../../agents/models.ts";
import { findCallSites } from "../../script/call-sites.ts";
import type { KnownCall } from "../call/history.ts";
import type { Continuation } from "./past.ts";
import { type Plan, storedGrantOf } from "./plan.ts";

export interface ReplayForecast {
  calls: number;
  /** Why it may be fewer. Absent if the script will make the same calls up to the last of them. */
  doubt?: string | undefined;
}

/** Whether a call that names no model or thinking level may still have the fingerprint that it had. */
function keepsDefaults({ defaults, kept }: Plan, { run: { record } }: Continuation): boolean {
  const today = { model: modelName(defaults.model.model), thinking: defaults.thinking };
  return [today, ...kept].some(({ model, thinking }) => model === record.model && thinking === record.thinking);
}

/** The answers that some call could ask for, by the model that gave them. */
function answersInReach(plan: Plan, calls: KnownCall[]): KnownCall[] {
  const scripts = [plan.script, ...plan.children.values()];
  const namesAnyModel = scripts.some(({ tree }) => findCallSites(tree).mayHideModels);
  const models = new Set([...plan.models, ...plan.kept.map(({ model }) => model)]);
  return calls.filter(({ answer, model }) => answer && (namesAnyModel || model === undefined || models.has(model)));
}

function doubtAbout(plan: Plan, from: Continuation, answers: KnownCall[]): string | undefined {
  const { record, state } = from.run;
  const wasHeardOf = ({ callId = "" }: KnownCall) => state.calls.get(callId)?.positions.delivered !== undefined;
  const lastAnswer = answers.reduce((last, { order }) => Math.max(last, order), 0);
  const doubts: [holds: boolean, doubt: string][] = [
    [plan.script.hash !== record.sourceHash, "the script has changed"],
    [!isDeepStrictEqual(plan.args, record.args), "the args have changed"],
    [!keepsDefaults(plan, from), "the default model or its thinking level has changed"],
    [!isDeepStrictEqual(plan.defaults.grant, storedGrantOf(from.run)), "the agents' tools or authority have changed"],
    [answers.some(({ callId = "" }) => !state.calls.has(callId)), "its last launch never asked for some of them"],
    [
      plan.inherited.some(
        (call) => !call.answer && !call.carried?.failed && wasHeardOf(call) && call.order < lastAnswer,
      ),
      "some may depend on a call that runs again",
    ],
    [from.resolves === true, "some may now see other files"],
    [plan.agentTypes.length > 0, "an agent definition may have changed"],
  ];
  return doubts.find(([holds]) => holds)?.[1];
}

export function forecastReplays(plan: Plan, from: Continuation): ReplayForecast {
  const steered = from.replay === "prefix" ? plan.inherited.findIndex(({ wasSteered }) => wasSteered) : -1;
  const answers = answersInReach(plan, steered < 0 ? plan.inherited : plan.inherited.slice(0, steered));
  return { calls: answers.length, doubt: answers.length > 0 ? doubtAbout(plan, from, answers) : undefined };
}
