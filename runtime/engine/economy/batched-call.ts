// One call's side of batches: which of its requests may go in one, and the reply that it then takes.
import { rmSync } from "node:fs";
import type { Api, Model } from "@earendil-works/pi-ai";
import { replyPathIn, requestPathIn } from "../../agents/batch-protocol.ts";
import type { EventOf } from "../../agents/executor.ts";
import { NO_USAGE, type Usage } from "../../agents/usage.ts";
import { readJson, writeAtomic } from "../../common/files.ts";
import type { Meter } from "../budget/meter.ts";
import { listPriceOf } from "../budget/pricing.ts";
import { type BatchParts, requestIdFor } from "./batches.ts";
import type { RequestShape } from "./choice.ts";
import type { Economy } from "./economy.ts";
import type { Entry, Fate } from "./pool.ts";

type Request = EventOf<"request">;

interface CallParts extends Pick<BatchParts, "folder" | "chargeRun"> {
  economy: Economy;
  meter: Meter;
  model: Model<Api>;
  kind: string;
  hasTools: boolean;
  /** Of the start that its first request shares with other calls'. */
  sharedTokens(): number;
}

export interface StoredReply {
  message: { stop_reason?: string; usage?: { output_tokens?: number } };
  /** The call has reserved for it. A spare one is in the run's bill and budget already. */
  isOwn: boolean;
}

export class BatchedCall {
  /** How many replies the call has had, in whatever launch. */
  replies = 0;
  /** It has files that only its worktree holds. */
  hasUnstoredFiles = false;
  readonly #parts: CallParts;
  #goesLive = false;
  #entry: Entry | undefined;
  /** From when its request is in a batch until its agent has the reply. `usage` is set once there is one. */
  #owed: { requestId: string; digest: string; usage?: Usage } | undefined;
  #spareId: string | undefined;
  /** Takes the fate of a request that the call has left in a batch. */
  #onOrphanFate: ((fate: Fate) => void) | undefined;
  #followsBatch = false;

  constructor(parts: CallParts) {
    this.#parts = parts;
  }

  /** Its next request may have a reply already, which a person's message would no longer fit. */
  get expectsReply(): boolean {
    return this.#owed !== undefined || this.#parts.economy.batches.hasSpare;
  }

  wants({ batching }: Request): boolean {
    const { economy, model } = this.#parts;
    const canLeave = batching?.digest !== undefined && !this.hasUnstoredFiles;
    return canLeave && !this.#goesLive && economy.tierOf(model) === "batch";
  }

  /** From now on, as its cache is then warm. */
  goLive(): void {
    this.#goesLive = true;
    this.#giveBack();
  }

  replyTo({ batching }: Request): StoredReply | undefined {
    const { economy, folder } = this.#parts;
    const digest = batching?.digest;
    const isOwn = this.#owed !== undefined && this.#owed.digest === digest;
    // Or the same might happen at every turn.
    if (this.#owed && !isOwn) this.goLive();
    this.#spareId = isOwn || digest === undefined ? undefined : economy.batches.takeSpare(digest);
    const requestId = this.#owed?.requestId ?? this.#spareId;
    if (requestId === undefined) return undefined;
    const message = readJson(replyPathIn(folder.batchesDir, requestId)) as StoredReply["message"] | undefined;
    if (message) return { message, isOwn };
    [this.#spareId, this.#owed] = [undefined, undefined];
    return undefined;
  }

  /** The agent has stored the reply that it was given. */
  noteTaken(usage: Usage): void {
    const { folder, chargeRun } = this.#parts;
    if (this.#spareId) chargeRun(usage, -1);
    rmSync(replyPathIn(folder.batchesDir, this.#spareId ?? this.#owed?.requestId ?? ""), { force: true });
    [this.#spareId, this.#owed] = [undefined, undefined];
  }

  /** Gives what the reply has saved against an agent that had always been live, which is below 0 as it turns live. */
  noteReply(request: Request, usage: Usage, { wasBatched, isKept }: { wasBatched: boolean; isKept: boolean }): number {
    const { economy, model } = this.#parts;
    const { chooser } = economy.pool;
    const shape = this.#shapeOf(request);
    if (!wasBatched && isKept && request.batching) chooser.noteReply(shape, usage);
    const missed = Math.max(0, Math.min(usage.cacheWrite, chooser.refined(shape).cachedTokens - usage.cacheRead));
    const lostHits =
      listPriceOf(model, { ...NO_USAGE, cacheWrite: missed }) - listPriceOf(model, { ...NO_USAGE, cacheRead: missed });
    const saved = wasBatched
      ? listPriceOf(model, usage) - usage.costUsd - lostHits
      : this.#followsBatch
        ? -lostHits
        : 0;
    this.#followsBatch = wasBatched;
    if (isKept && request.purpose !== "compaction") this.replies++;
    return saved;
  }

  /** Gives the function that puts the request in the pool, as often as need be. A worker chooses neither model nor cap. */
  store(request: Request, { params, betas }: EventOf<"batched">, cap: number | null) {
    const { folder, model } = this.#parts;
    const digest = request.batching?.digest as string;
    const requestId = requestIdFor(digest);
    const path = requestPathIn(folder.batchesDir, requestId);
    const max_tokens = Math.min(Number(params.max_tokens), cap ?? model.maxTokens);
    const text = JSON.stringify({ ...params, model: model.id, max_tokens });
    writeAtomic(path, text);
    const about = { requestId, betas, bytes: Buffer.byteLength(text), shape: this.#shapeOf(request) };
    return this.#sender(about, digest, path);
  }

  /** At the end of an attempt. */
  close({ isFinished }: { isFinished: boolean }): void {
    const { economy, kind } = this.#parts;
    if (isFinished && this.replies > 0) economy.pool.chooser.noteFinished(kind, this.replies);
    if (this.#entry) economy.pool.remove(this.#entry);
    this.#entry = undefined;
    this.#giveBack();
  }

  /** Apart from `store`, so that nothing holds the request's text while it waits. */
  #sender(about: Omit<Entry, "onSent" | "onFate">, digest: string, path: string) {
    const { economy, meter } = this.#parts;
    const { requestId } = about;
    return () =>
      new Promise<Fate>((resolve) => {
        const entry: Entry = {
          ...about,
          onSent: () => {
            this.#owed = { requestId, digest };
            meter.noteSent();
          },
          onFate: (fate) => {
            if (fate.type !== "failed") rmSync(path, { force: true });
            if (this.#entry !== entry) return this.#onOrphanFate?.(fate);
            this.#owed = fate.type === "served" ? { requestId, digest, usage: fate.usage } : undefined;
            resolve(fate);
          },
        };
        this.#entry = entry;
        economy.pool.add(entry);
      });
  }

  /** A reply that the call will not take is left for any that makes the same request. */
  #giveBack(): void {
    const { economy, meter } = this.#parts;
    if (this.#spareId) economy.batches.putSpare(this.#spareId);
    const owed = this.#owed;
    [this.#spareId, this.#owed] = [undefined, undefined];
    if (!owed) return;
    const charge = meter.disown();
    this.#onOrphanFate = (fate) => {
      if (fate.type === "served") economy.batches.putSpare(owed.requestId);
      charge(fate.type === "served" ? fate.usage : NO_USAGE);
    };
    if (owed.usage) this.#onOrphanFate({ type: "served", usage: owed.usage });
  }

  #shapeOf({ batching, inputTokens }: Request): RequestShape {
    const { kind, model, hasTools, sharedTokens } = this.#parts;
    const { cachedTokens = 0, newTokens = inputTokens } = batching ?? {};
    const shared = cachedTokens === 0 && this.replies === 0 ? Math.min(newTokens, sharedTokens()) : 0;
    const sizes = { cachedTokens: cachedTokens + shared, newTokens: newTokens - shared };
    return { kind, model, hasTools, replies: this.replies, ...sizes };
  }
}
