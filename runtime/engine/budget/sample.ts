// What the rest of a job will cost, from what its sample did.
import { sum } from "../../common/numbers.ts";
import { count, dollars, headline } from "../../common/text.ts";
import type { CostForecast } from "../../store/events.ts";
import type { CallState, RunState } from "../../store/state.ts";

const MAX_SHOWN = 20;
const SHOWN_LENGTH = 300;
/** Items that cost the same so far, or a single one, still say little about the others. */
const MIN_MARGIN = 0.15;

interface Size {
  size: number;
  of: number;
}

/** An answer that an earlier launch or run paid for says as much about the next item. */
const costOf = ({ usage, earlierUsage, saved }: CallState) =>
  usage.costUsd + (earlierUsage.costUsd || (saved?.costUsd ?? 0));

/** About 95% of the time the rest is within this share of its estimate. The factor is close to Student's t. */
function marginOf(costs: number[], rest: number): number {
  const { length } = costs;
  const mean = sum(costs) / length;
  if (length < 2 || mean === 0) return 1;
  const variance = sum(costs.map((cost) => (cost - mean) ** 2)) / (length - 1);
  return Math.max(MIN_MARGIN, ((2 + 3 / (length - 1)) * Math.sqrt(variance * (1 / length + 1 / rest))) / mean);
}

/** An agent with no `item` is one of a burst, whose first calls are its items. */
export function forecastFrom(
  { size, of }: Size,
  agents: { callId: string; item: number | undefined }[],
  state: RunState,
): CostForecast {
  const calls = agents.map(({ callId, item }, nth) => ({
    call: state.calls.get(callId) as CallState,
    item: item ?? nth % size,
  }));
  const byItem = Map.groupBy(calls, ({ item }) => item);
  const costs = Array.from({ length: size }, (_, item) => sum(byItem.get(item)?.map(({ call }) => costOf(call)) ?? []));
  const [scale, margin] = [(of - size) / size, marginOf(costs, of - size)];
  const scaled = (some: typeof calls) => {
    const likely = sum(some.map(({ call }) => costOf(call))) * scale;
    const rounded = (amount: number) => Math.round(amount * 1e6) / 1e6;
    // Costs are skewed: a few items cost far more than most, and none costs nothing.
    return {
      agents: Math.round(some.length * scale),
      costUsd: { low: rounded(likely / (1 + margin)), high: rounded(likely * (1 + margin)) },
    };
  };
  const byPhase = [...Map.groupBy(calls, ({ call }) => call.phase.title)];
  return {
    ...scaled(calls),
    byPhase: byPhase.map(([phase, some]) => ({ phase, dependsOnAnswers: false, ...scaled(some) })),
    basis: "sample",
    assumptions: ["What the script does after these items is not counted."],
  };
}

/** Each result is JSON on one line, so that none can pose as a line of ours. */
export function describeSample(
  { size, of, results }: Size & { results: unknown[] },
  { agents, costUsd, assumptions }: CostForecast,
): string[] {
  return [
    `The sample: ${size} of ${count(of, "item")}`,
    ...results.slice(0, MAX_SHOWN).map((result) => `- ${headline(JSON.stringify(result), SHOWN_LENGTH)}`),
    ...(results.length > MAX_SHOWN ? [`- and ${results.length - MAX_SHOWN} more, in status --json`] : []),
    `The rest: about ${count(agents, "agent")}, ${dollars(costUsd.low)} to ${dollars(costUsd.high)}. ${assumptions.join(" ")}`,
  ];
}
