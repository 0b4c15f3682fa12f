// Gathers the requests that may go in a batch until the run has nothing else to do, so that a turn of all its agents is one batch.
import { join } from "node:path";
import type { Api, Model } from "@earendil-works/pi-ai";
import type { BatchResult } from "../../agents/batch-protocol.ts";
import type { Tier } from "../../agents/discounts.ts";
import { modelName } from "../../agents/models.ts";
import type { Usage } from "../../agents/usage.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { MIB, readJson, writeJson } from "../../common/files.ts";
import { Format } from "../../common/format.ts";
import { sum } from "../../common/numbers.ts";
import type { SpendingCheck } from "../budget/spending-check.ts";
import type { Batches, BatchParts } from "./batches.ts";
import { type Choice, Chooser, LearntSchema, type RequestShape } from "./choice.ts";

/** Far below the provider's 256 MB, as a host holds a batch several times over while it sends it. */
const MAX_BATCH_BYTES = 32 * MIB;
/** Calls that a reply has just woken get this long to show that the run is not idle. */
const QUIET_MS = 100;
/** In a run that always has other work. */
const MAX_GATHERING_MS = 5 * 60_000;

const WHY_LIVE: Partial<Record<Choice, string>> = {
  scout: "An agent goes first at full price, to show whether others like it would cost less in batches.",
  live: "Some agents go at full price, as they could cost more in batches, which often miss the prompt cache.",
};

const learntFormat = new Format(LearntSchema);

export type Fate =
  | { type: "served"; usage: Usage }
  /** It was not billed, and may pass in another batch. */
  | { type: "failed"; message: string }
  | { type: "live" }
  | { type: "stopped"; failure: Failure };

export interface Entry {
  requestId: string;
  bytes: number;
  betas: string[];
  shape: RequestShape;
  onSent(): void;
  onFate(fate: Fate): void;
}

export interface PoolParts {
  spending: SpendingCheck;
  concurrency: number;
}

interface Economy {
  readonly batches: Batches;
  tierOf(model: Model<Api>): Tier | undefined;
  giveUp(model: Model<Api>, why: string): void;
}

export class Pool {
  readonly chooser: Chooser;
  readonly #parts: BatchParts & PoolParts;
  readonly #economy: Economy;
  readonly #gathered = new Set<Entry>();
  readonly #sent = new Set<Entry>();
  readonly #scouts = new Map<Entry, string>();
  readonly #explained = new Set<Choice>();
  #cancelQuiet = () => {};
  #cancelGathering: (() => void) | undefined;

  constructor(parts: BatchParts & PoolParts, economy: Economy) {
    this.#parts = parts;
    this.#economy = economy;
    this.chooser = new Chooser(this.#readLearnt());
  }

  add(entry: Entry): void {
    this.#gathered.add(entry);
    this.#cancelGathering ??= this.#parts.clock.after(MAX_GATHERING_MS, () => this.send());
    this.sendIfIdle();
  }

  /** Its call is over. */
  remove(entry: Entry): void {
    this.#gathered.delete(entry);
    if (!this.#scouts.delete(entry)) return;
    this.#storeLearnt();
    this.sendIfIdle();
  }

  sendIfIdle(): void {
    const { clock, waits } = this.#parts;
    this.#cancelQuiet();
    if (this.#gathered.size > 0 && waits.isStuck)
      this.#cancelQuiet = clock.after(QUIET_MS, () => waits.isStuck && this.send());
  }

  send(): void {
    const { waits, clock } = this.#parts;
    this.#cancelGathering?.();
    this.#cancelGathering = undefined;
    for (const entry of this.#gathered)
      if (this.#economy.tierOf(entry.shape.model) !== "batch") this.#sendBack(entry, { type: "live" });
    const entries = [...this.#gathered];
    const choices = this.chooser.choose(
      entries.map(({ shape }) => shape),
      {
        inBatches: [...this.#sent].map(({ shape }) => shape),
        scouting: new Set(this.#scouts.values()),
        // A scout that does not work may be waiting for the budget that these have reserved.
        mayHold: !(waits.isStuck && this.#scouts.size > 0),
      },
    );
    for (const choice of new Set(choices)) this.#explain(choice);
    for (const [nth, entry] of entries.entries()) {
      if (choices[nth] === "scout") this.#scouts.set(entry, entry.shape.kind);
      if (choices[nth] === "scout" || choices[nth] === "live") this.#sendBack(entry, { type: "live" });
    }
    const chosen = this.#affordable(entries.filter((_entry, nth) => choices[nth] === "batch"));
    // A batch has one header of betas.
    for (const alike of Map.groupBy(chosen, ({ shape, betas }) => `${modelName(shape.model)} ${betas}`).values()) {
      let bytes = 0;
      const parts = Map.groupBy(alike, (entry) => {
        bytes += entry.bytes;
        return Math.floor(bytes / MAX_BATCH_BYTES);
      });
      for (const part of parts.values()) void this.#sendBatch(part);
    }
    if (this.#gathered.size > 0) this.#cancelGathering = clock.after(MAX_GATHERING_MS, () => this.send());
  }

  close(): void {
    this.#cancelQuiet();
    this.#cancelGathering?.();
  }

  #explain(choice: Choice): void {
    const message = WHY_LIVE[choice];
    if (!message || this.#explained.has(choice)) return;
    this.#explained.add(choice);
    this.#parts.recorder.record({ type: "log", workflow: 0, level: "info", message });
  }

  #sendBack(entry: Entry, fate: Fate): void {
    this.#gathered.delete(entry);
    entry.onFate(fate);
  }

  /** askAboveUsd is checked at each request, and a batch's are all sent before any is paid for. So it bounds their number. */
  #affordable(entries: Entry[]): Entry[] {
    const { spending, concurrency } = this.#parts;
    const verdict = entries.length > 0 ? spending.check("request") : undefined;
    if (verdict && "kind" in verdict)
      for (const entry of entries) this.#sendBack(entry, { type: "stopped", failure: verdict });
    else void verdict?.then(() => this.sendIfIdle());
    if (verdict) return [];
    let room = spending.roomUsd;
    return entries.filter(({ shape }, nth) => {
      room -= this.chooser.expectedUsd(shape);
      return room >= 0 || this.#sent.size + nth < concurrency;
    });
  }

  async #sendBatch(entries: Entry[]): Promise<void> {
    const [{ shape, betas }] = entries as [Entry];
    for (const entry of entries) {
      this.#gathered.delete(entry);
      this.#sent.add(entry);
      entry.onSent();
    }
    const requestIds = entries.map(({ requestId }) => requestId);
    const billed = this.#economy.batches.send(modelName(shape.model), betas, requestIds);
    const expectedUsd = sum(entries.map((entry) => this.chooser.expectedUsd(entry.shape)));
    this.#parts.spending.noteBatch(billed, expectedUsd);
    const results = await billed;
    if ("refusal" in results) this.#economy.giveUp(shape.model, `it takes no batch. It said: ${results.refusal}`);
    const byId = new Map(("refusal" in results ? [] : results).map((result) => [result.requestId, result]));
    const fates = entries.map((entry) => [entry, this.#fateOf(entry, byId.get(entry.requestId))] as const);
    for (const [{ shape }, fate] of fates) if (fate.type === "served") this.chooser.noteReply(shape, fate.usage);
    for (const [{ shape }, fate] of fates) if (fate.type === "served") this.chooser.noteHit(shape, fate.usage);
    this.#storeLearnt();
    for (const [entry, fate] of fates) {
      this.#sent.delete(entry);
      entry.onFate(fate);
    }
    this.sendIfIdle();
  }

  /** Live, a request that a batch refuses is either served or gets the treatment that its fault needs. */
  #fateOf({ shape }: Entry, result: BatchResult | undefined): Fate {
    if (result && "usage" in result) return { type: "served", usage: result.usage };
    if (result?.isRefused || this.#economy.tierOf(shape.model) !== "batch") return { type: "live" };
    return { type: "failed", message: result?.problem ?? "The request's batch has no result for it" };
  }

  get #learntPath(): string {
    return join(this.#parts.folder.batchesDir, "learnt.json");
  }

  /** So that a resume does not pay for scouts again. */
  #storeLearnt(): void {
    try {
      writeJson(this.#learntPath, this.chooser.learnt);
    } catch (error) {
      this.#parts.halt(failureOf(error));
    }
  }

  #readLearnt() {
    try {
      return learntFormat.parse(readJson(this.#learntPath), "invalid_file", this.#learntPath);
    } catch {
      // It is learnt again.
      return undefined;
    }
  }
}
