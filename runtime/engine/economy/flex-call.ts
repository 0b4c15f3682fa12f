// One call's side of the flex tier, whose queue is no stall and whose lack of capacity is no rate limit.
import type { Api, Model } from "@earendil-works/pi-ai";
import { TIER_PRICE } from "../../agents/discounts.ts";
import type { EventOf } from "../../agents/executor.ts";
import { modelName } from "../../agents/models.ts";
import { duration, localTime } from "../../common/text.ts";
import type { RetryPolicy } from "../../script/meta.ts";
import type { LifeServices, LiveCall } from "../call/live-call.ts";
import { backoffMs } from "../call/retry.ts";
import type { Economy } from "./economy.ts";

/** Providers speak of 15 minutes. */
const MAX_QUEUE_MS = 20 * 60_000;
/** A reply that comes sooner has not queued, as far as screens and time limits go. */
const QUEUED_AFTER_MS = 10_000;
/** An outage looks the same as a tier that is always full, and only a request at full price can tell. */
const MAX_FULL_MS = 6 * 3_600_000;

interface CallParts extends Pick<LifeServices, "clock" | "waits" | "recorder"> {
  economy: Economy;
  live: LiveCall;
  model: Model<Api>;
  retry: RetryPolicy;
}

export class FlexCall {
  readonly #parts: CallParts;
  /** Of the request in flight, until its reply begins. */
  #sentAt: number | undefined;
  #endings: (() => void)[] = [];
  #refusals = 0;

  constructor(parts: CallParts) {
    this.#parts = parts;
  }

  get isWanted(): boolean {
    return this.#parts.economy.tierOf(this.#parts.model) === "flex";
  }

  /** Of the list price. A proxy may ignore the tier, so a budget counts on it only after a reply has had it. */
  get reservedShare(): number {
    return this.#parts.economy.flexOf(this.#parts.model).hasDiscount ? TIER_PRICE : 1;
  }

  get mayBeQueued(): boolean {
    return this.#sentAt !== undefined && this.#parts.clock.now() - this.#sentAt < MAX_QUEUE_MS;
  }

  noteSent(interrupt: () => void): void {
    const { clock, economy, live } = this.#parts;
    const now = clock.now();
    this.#sentAt = now;
    const wait = () =>
      this.#endings.push(live.beginWait("flex"), this.#showWait("has had a request in its flex queue", now));
    this.#endings.push(clock.after(QUEUED_AFTER_MS, wait));
    if (Number.isFinite(economy.endsAt)) this.#endings.push(clock.after(economy.endsAt - now, interrupt));
  }

  endWait(): void {
    this.#sentAt = undefined;
    for (const end of this.#endings.splice(0)) end();
  }

  /** Gives a promise if the tier was the trouble: the request goes again when that settles, and has lost no try. */
  afterReply({ fault, isDiscounted = false }: EventOf<"reply">): Promise<void> | undefined {
    const { economy, model, clock, recorder, live, retry } = this.#parts;
    const flex = economy.flexOf(model);
    this.endWait();
    if (!fault) {
      [flex.hasDiscount, flex.fullSince, this.#refusals] = [isDiscounted, undefined, 0];
      if (!isDiscounted)
        recorder.warn(`${modelName(model)} was asked for its flex tier, and has replied at full price.`);
    }
    if (!fault?.noFlex) return fault?.cause === "stalled" && economy.isOver ? Promise.resolve() : undefined;
    const now = clock.now();
    flex.fullSince ??= now;
    if (fault.noFlex === "ever") economy.giveUp(model, `it has no flex tier. It said: ${fault.message}`);
    else if (now - flex.fullSince >= MAX_FULL_MS)
      economy.giveUp(model, `its flex tier has had no capacity for ${duration(MAX_FULL_MS)}`);
    if (!this.isWanted) return Promise.resolve();
    const delayMs = Math.max(backoffMs(retry, ++this.#refusals, Math.random()), fault.retryAfterMs ?? 0);
    const hide = this.#showWait("has had no capacity in its flex tier", flex.fullSince);
    return live.wait("flex", live.slots.stepAside(clock, Math.min(delayMs, economy.endsAt - now))).finally(hide);
  }

  #showWait(what: string, since: number): () => void {
    const { waits, model } = this.#parts;
    waits.setObstacle(this, { reason: `${modelName(model)} ${what} since ${localTime(since)}` });
    return () => waits.setObstacle(this, undefined);
  }
}
