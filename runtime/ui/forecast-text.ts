// A dry run's forecast in words.
import { count, someOf } from "../common/text.ts";
import type { CostForecast, CostRange } from "../store/events.ts";
import { dollars } from "./text.ts";

const MAX_PHASES = 12;
const BASES = {
  earlier_runs: "earlier runs",
  prompt_sizes: "prompt sizes",
  both: "earlier runs and prompt sizes",
  sample: "the sample",
};

/** The first line has the totals. */
export function describeForecast({ agents, byPhase, costUsd, economyUsd, basis, assumptions }: CostForecast): string[] {
  const rangeOf = ({ low, high }: CostRange) => `${dollars(low)} to ${dollars(high)}`;
  const prices = economyUsd ? `${rangeOf(economyUsd)} with --economy, ${rangeOf(costUsd)} without` : rangeOf(costUsd);
  const cost = `${prices}, from ${BASES[basis]}`;
  const countsOf = (isUncertain: boolean) =>
    someOf(
      byPhase
        .filter(({ dependsOnAnswers }) => dependsOnAnswers === isUncertain)
        .map(({ phase, agents }) => `${phase || "Agents"} ${agents.toLocaleString("en-US")}`),
      MAX_PHASES,
    );
  return [
    agents > 0 ? `${count(agents, "agent")}, ${cost}` : "no agents",
    countsOf(false) && `Counted: ${countsOf(false)}`,
    countsOf(true) && `May depend on made-up answers: ${countsOf(true)}`,
    ...assumptions,
  ].filter(Boolean);
}
