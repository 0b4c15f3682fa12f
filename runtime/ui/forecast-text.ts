// A dry run's forecast in words.
import { count, someOf } from "../common/text.ts";
import type { CostForecast } from "../store/events.ts";
import { dollars } from "./text.ts";

const MAX_PHASES = 12;
const BASES = {
  earlier_runs: "earlier runs",
  prompt_sizes: "prompt sizes",
  both: "earlier runs and prompt sizes",
  sample: "the sample",
};

/** The first line has the totals. */
export function describeForecast({ agents, byPhase, costUsd, basis, assumptions }: CostForecast): string[] {
  const cost = `${dollars(costUsd.low)} to ${dollars(costUsd.high)}, from ${BASES[basis]}`;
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
