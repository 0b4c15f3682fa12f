// One launch under --economy: which tier each model's requests take, and until when.
import type { Api, Model } from "@earendil-works/pi-ai";
import { discountOf, type Tier } from "../../agents/discounts.ts";
import { modelName } from "../../agents/models.ts";
import { Batches, type BatchParts } from "./batches.ts";
import { Pool, type PoolParts } from "./pool.ts";
import { atFullPrice, type EconomyPlan, fullPriceFrom } from "./terms.ts";

/** What a launch has learnt of one model's flex tier. */
interface Flex {
  /** Its last reply had the discount, so the next need reserve no more. */
  hasDiscount: boolean;
  fullSince: number | undefined;
}

export class Economy {
  readonly batches: Batches;
  readonly pool: Pool;
  readonly endsAt: number;
  readonly #parts: BatchParts;
  readonly #withoutTier = new Set<string>();
  readonly #flex = new Map<string, Flex>();
  #cancelTimer = () => {};

  constructor(plan: EconomyPlan, parts: BatchParts & PoolParts) {
    this.#parts = parts;
    this.endsAt = fullPriceFrom(plan);
    this.batches = new Batches(parts);
    this.pool = new Pool(parts, this);
  }

  get isOver(): boolean {
    return this.#parts.clock.now() >= this.endsAt;
  }

  begin(): void {
    const { clock, recorder } = this.#parts;
    this.batches.begin();
    if (this.isOver) this.batches.cancel();
    else if (Number.isFinite(this.endsAt))
      this.#cancelTimer = clock.after(this.endsAt - clock.now(), () => {
        const message = "The deadline of --economy is near, so what is left goes at full price.";
        recorder.record({ type: "log", workflow: 0, level: "info", message });
        this.batches.cancel();
        this.pool.send();
      });
  }

  tierOf(model: Model<Api>): Tier | undefined {
    if (this.isOver || this.#withoutTier.has(modelName(model))) return undefined;
    const discount = discountOf(model);
    if ("tier" in discount) return discount.tier;
    this.giveUp(model, discount.whyNone);
    return undefined;
  }

  flexOf(model: Model<Api>): Flex {
    const flex = this.#flex.get(modelName(model)) ?? { hasDiscount: false, fullSince: undefined };
    this.#flex.set(modelName(model), flex);
    return flex;
  }

  giveUp(model: Model<Api>, why: string): void {
    if (this.#withoutTier.has(modelName(model))) return;
    this.#withoutTier.add(modelName(model));
    this.#parts.recorder.warn(atFullPrice(model, why));
  }

  /** A launch that `goesOn` in another leaves its batches to that one. */
  async close(goesOn: boolean): Promise<void> {
    this.#cancelTimer();
    this.pool.close();
    await this.batches.close(goesOn);
  }
}
