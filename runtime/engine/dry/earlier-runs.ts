// What a workflow's agents have cost in this project, phase by phase.
import type { Api, Model } from "@earendil-works/pi-ai";
import { modelName } from "../../agents/models.ts";
import { addUsage } from "../../agents/usage.ts";
import { sum } from "../../common/numbers.ts";
import type { CostRange } from "../../store/events.ts";
import { indexRuns } from "../../store/run-index.ts";
import { watchRun } from "../../store/run-reader.ts";
import type { CallState, PhaseState, RunState } from "../../store/state.ts";
import { listPriceOf } from "../budget/pricing.ts";
import type { Environment } from "../environment.ts";

const MAX_RUNS = 5;
const MAX_OPENED = 20;
/** The next job differs from the last, however alike the last one's agents were. */
const MIN_MARGIN = 1.4;

/** The same in every run, which a child's number is not. */
export const phaseKeyOf = (state: RunState, { workflow, title }: PhaseState): string =>
  [state.children.get(workflow)?.name, title].filter(Boolean).join(" › ");

/** An agent that got to its answer in this run. */
function isWhole(call: CallState): boolean {
  const { kind, status, attempts } = call.origin ?? call;
  return !kind && status === "completed" && attempts > 0;
}

const meanOf = (amounts: number[]) => sum(amounts) / amounts.length;

/** The newest first. A run that cannot be read tells nothing. */
export function earlierRunsOf(name: string, { agentDir, project }: Environment): RunState[] {
  const entries = indexRuns(agentDir).filter(
    ({ rawRecord }) => rawRecord.name === name && rawRecord.project === project,
  );
  const states = entries
    .slice(0, MAX_OPENED)
    .values()
    .flatMap(({ dir }) => {
      try {
        return [watchRun(dir).state];
      } catch {
        return [];
      }
    });
  return [...states.filter(({ calls }) => calls.values().some(isWhole)).take(MAX_RUNS)];
}

export function agentsByPhase(state: RunState): Map<string, CallState[]> {
  const agents = [...state.calls.values()].filter(({ kind }) => !kind);
  return Map.groupBy(agents, ({ phase }) => phaseKeyOf(state, phase));
}

/** For one more agent like these, on `model` if that is known. Undefined if none of them has finished. */
export function learntCostOf(calls: CallState[], model: Model<Api> | undefined): CostRange | undefined {
  const onModel = calls.filter((call) => !model || call.model === modelName(model));
  const isRepriced = model !== undefined && !onModel.some(isWhole);
  const costOf = (call: CallState) => {
    const made = call.origin ?? call;
    const usage = addUsage(made.earlierUsage, made.usage);
    return isRepriced ? listPriceOf(model, usage) : usage.costUsd + (made.economySavedUsd ?? 0);
  };
  const like = isRepriced ? calls : onModel;
  const whole = like.filter(isWhole).map(costOf);
  if (whole.length === 0) return undefined;
  // In a run that was stopped, only the cheap ones may have finished. The others would have cost at least this.
  const usual = meanOf(whole);
  const costs = [...whole, ...like.filter((call) => !isWhole(call) && costOf(call) > usual).map(costOf)];
  const mean = meanOf(costs);
  const standardError = Math.sqrt(meanOf(costs.map((cost) => (cost - mean) ** 2)) / costs.length);
  const margin = Math.max(MIN_MARGIN, 1 + (2 * standardError) / mean || 0);
  return { low: mean / margin, high: mean * margin };
}
