// What a workflow's agents have cost in this project, phase by phase.
import type { Api, Model } from "@earendil-works/pi-ai";
import { modelName } from "../../agents/models.ts";
import type { CostRange } from "../../store/outcome.ts";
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

/** An agent that this run has paid for from its first turn to its answer. */
const isWhole = ({ kind, status, attempts, fromTurn }: CallState) =>
  !kind && status === "completed" && attempts > 0 && !fromTurn;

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

/** For one more agent like these, on `model` if that is known. Undefined if none of them was paid for whole. */
export function learntCostOf(calls: CallState[], model: Model<Api> | undefined): CostRange | undefined {
  const whole = calls.filter(isWhole);
  const onModel = whole.filter((call) => !model || call.model === modelName(model));
  const costs =
    model && onModel.length === 0
      ? whole.map(({ usage }) => listPriceOf(model, usage))
      : onModel.map(({ usage }) => usage.costUsd);
  if (costs.length === 0) return undefined;
  const meanOf = (amounts: number[]) => amounts.reduce((sum, amount) => sum + amount, 0) / amounts.length;
  const mean = meanOf(costs);
  const standardError = Math.sqrt(meanOf(costs.map((cost) => (cost - mean) ** 2)) / costs.length);
  const margin = Math.max(MIN_MARGIN, 1 + (2 * standardError) / mean || 0);
  return { low: mean / margin, high: mean * margin };
}
