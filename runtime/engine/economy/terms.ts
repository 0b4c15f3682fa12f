// When a request under --economy pays the full price after all.
import { modelName } from "../../agents/models.ts";
import type { RunRecord } from "../../store/record.ts";

/** The end of the time before a deadline is for what is left, at full price. */
const LAST_STRETCH = { share: 1 / 4, maxMs: 2 * 3_600_000 };

export type EconomyPlan = NonNullable<RunRecord["economy"]>;

export const fullPriceFrom = ({ withinMs = 0, dueAt = Number.POSITIVE_INFINITY }: EconomyPlan): number =>
  dueAt - Math.min(withinMs * LAST_STRETCH.share, LAST_STRETCH.maxMs);

export const atFullPrice = (model: { provider: string; id: string }, why: string): string =>
  `${modelName(model)} goes at full price under --economy: ${why.replace(/\.$/, "")}.`;
