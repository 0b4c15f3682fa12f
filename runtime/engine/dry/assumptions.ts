// What an agent is taken to cost when no earlier run tells.
import type { Api, Model } from "@earendil-works/pi-ai";
import { NO_USAGE } from "../../agents/usage.ts";
import { count } from "../../common/text.ts";
import type { CostRange } from "../../store/events.ts";
import { listPriceOf } from "../budget/pricing.ts";

export const ASSUMED = {
  charactersPerToken: 4,
  /** For an agent that has tools. */
  mostTurns: 8,
  /** In each turn. */
  outputTokens: { low: 200, high: 1000 },
  toolResultTokens: 2000,
};

export interface AgentSize {
  /** Of its first request. */
  inputTokens: number;
  maxTurns: number | undefined;
}

export const PROMPT_ASSUMPTION =
  `An agent is taken to need from 1 turn that writes ${ASSUMED.outputTokens.low} tokens, to ${ASSUMED.mostTurns} turns ` +
  `that each write ${count(ASSUMED.outputTokens.high, "token")} and read ${ASSUMED.toolResultTokens.toLocaleString("en-US")} more, ` +
  "at list prices with no cache.";

export function assumedCostOf({ inputTokens, maxTurns }: AgentSize, model: Model<Api>): CostRange {
  const { mostTurns, outputTokens, toolResultTokens } = ASSUMED;
  const turnCost = (turn: number, output: number) =>
    listPriceOf(model, { ...NO_USAGE, input: inputTokens + turn * (output + toolResultTokens), output });
  const turns = Array.from({ length: Math.min(mostTurns, maxTurns ?? mostTurns) }, (_, turn) => turn);
  return {
    low: turnCost(0, outputTokens.low),
    high: turns.reduce((sum, turn) => sum + turnCost(turn, outputTokens.high), 0),
  };
}
