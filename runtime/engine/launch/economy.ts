// What --economy comes to for one launch, before its approval.
import type { Api, Model } from "@earendil-works/pi-ai";
import { discountOf, isAtSeller, TIER_PRICE } from "../../agents/discounts.ts";
import { modelName } from "../../agents/models.ts";
import { WorkflowError } from "../../common/errors.ts";
import { localTime } from "../../common/text.ts";
import { atFullPrice, type EconomyPlan, fullPriceFrom } from "../economy/terms.ts";
import type { Environment } from "../environment.ts";
import { requireCapabilities } from "../executor-factory.ts";
import type { Continuation } from "./past.ts";

const KEPT_AT_PROVIDER =
  "Anthropic keeps a batch's results for 29 days. Each batch is deleted once they are stored here";

interface Asked {
  economy?: Pick<EconomyPlan, "withinMs"> | undefined;
  from?: Continuation | undefined;
}

const pricesOf = ({ cost }: Model<Api>, share: number) =>
  [cost.input, cost.output].map((price) => `$${(price * share).toFixed(4).replace(/0{1,2}$/, "")}`).join(" and ");

/** A resume keeps the deadline, and a rerun has as long again. */
function planOf({ economy, from }: Asked, now: number): EconomyPlan | undefined {
  const stored = from?.run.record.economy;
  if (!economy && from?.kind === "resume") return stored;
  const asked = economy ?? stored;
  return asked && { withinMs: asked.withinMs, dueAt: asked.withinMs === undefined ? undefined : now + asked.withinMs };
}

/** `lines` are for the approval. `models` are those that the source is seen to use, and it may compute others. */
export function planEconomy(request: Asked, models: Model<Api>[], mayHideModels: () => boolean, env: Environment) {
  const now = env.scheduler.clock.now();
  const economy = planOf(request, now);
  if (request.economy?.withinMs === 0 && !request.from)
    throw new WorkflowError("usage", "--economy=0 is for a resume, which then goes on at full price.");
  if (!economy) return { plan: economy, lines: [], warnings: [] };
  if (fullPriceFrom(economy) <= now)
    return { plan: economy, lines: ["Its deadline has come, so all goes at full price"], warnings: [] };
  requireCapabilities(env.executorFactory, { economy: true });
  const discounts = [...new Map(models.map((model) => [modelName(model), model])).values()].map((model) => ({
    model,
    ...discountOf(model),
  }));
  const warnings = discounts.flatMap((each) => ("whyNone" in each ? atFullPrice(each.model, each.whyNone) : []));
  const discounted = discounts.filter((each) => "tier" in each);
  const hidden = mayHideModels() ? env.models.names.flatMap((name) => env.models.exactly(name) ?? []) : [];
  const tiers = [...discounted, ...hidden.map(discountOf)].flatMap((each) => ("tier" in each ? each.tier : []));
  if (tiers.length === 0 && request.economy)
    throw new WorkflowError(
      "usage",
      `--economy could save nothing, so leave it out or pass --model. ${warnings.join(" ")}`,
    );
  const lines = discounted.map(({ model, tier }) => {
    const how = `${tier === "flex" ? "on flex" : "in batches"}${isAtSeller(model) ? "" : ", if its server passes that on"}`;
    return `${modelName(model)} ${how}: ${pricesOf(model, TIER_PRICE)} for a million tokens in and out, not ${pricesOf(model, 1)}`;
  });
  const hasBatches = tiers.includes("batch");
  lines.push(
    economy.dueAt === undefined
      ? `It has no deadline, and a turn can take ${hasBatches ? "24 hours" : "15 minutes"}`
      : `Due by ${localTime(economy.dueAt)}. What is left at ${localTime(fullPriceFrom(economy))} goes at full price`,
  );
  return { plan: economy, lines: hasBatches ? [...lines, KEPT_AT_PROVIDER] : lines, warnings };
}
