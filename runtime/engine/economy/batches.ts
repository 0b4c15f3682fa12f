// The life of a message batch, each step of which is in the journal before the next begins:
//
//   opened ▶ created ▶ ended, with its replies on disk and its cost in the bill ▶ closed, once the provider has deleted it
//
// So any launch can take up any batch, and none is created or paid for twice.
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join, parse } from "node:path";
import type { BatchOrder, BatchResult, Creation } from "../../agents/batch-protocol.ts";
import { type AgentExecutor, type AttemptEnd, errandIn } from "../../agents/executor.ts";
import { addUsage, NO_USAGE, type Usage } from "../../agents/usage.ts";
import type { Clock } from "../../common/clock.ts";
import { type Failure, failureOf } from "../../common/errors.ts";
import { namesIn } from "../../common/files.ts";
import { count, headline, localTime } from "../../common/text.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { OpenBatch } from "../../store/state.ts";
import type { Recorder } from "../recorder.ts";
import type { Waits } from "../wait/waits.ts";

const RETRY = { firstMs: 1000, maxMs: 5 * 60_000 };
/** A provider that is busy is given about half an hour to take a batch. */
const MAX_CREATIONS = 14;
/** How long the run's end waits for its cancelled batches. */
const CLOSING_MS = 20_000;

export interface BatchParts {
  clock: Clock;
  recorder: Recorder;
  folder: RunFolder;
  waits: Waits;
  project: string;
  /** On this machine, wherever the agents are. */
  localExecutor: AgentExecutor;
  /** To the run's own budget, for replies that no call has reserved for. Below 0 once a call is charged instead. */
  chargeRun(usage: Usage, sign: 1 | -1): void;
  halt(failure: Failure): void;
}

type Order<Each = BatchOrder> = Each extends BatchOrder ? Omit<Each, "folder" | "name"> : never;
type Refusal = Exclude<Creation, { id: string }>;

const costOf = (results: BatchResult[]) =>
  results.reduce((sum, result) => ("usage" in result ? addUsage(sum, result.usage) : sum), NO_USAGE);

/** A request's id begins with its digest. */
export const requestIdFor = (digest: string): string => `${digest}-${randomBytes(4).toString("hex")}`;

export class Batches {
  /** Until the batches of earlier launches have ended, nobody knows which requests they have answered, or at what cost. */
  earlier: Promise<unknown> | undefined;
  readonly #parts: BatchParts;
  /** The replies that are paid for and that no call waits for, by their requests' digest. */
  readonly #spare = new Map<string, string[]>();
  readonly #lives = new Set<Promise<unknown>>();
  /** Each ends an order or a delay that is under way. */
  readonly #wakers = new Map<() => void, Order["type"] | "delay">();
  readonly #troubles = new Map<string, string>();
  /** One at a time, as the host holds a batch in memory while it sends it. */
  #creating: Promise<unknown> = Promise.resolve();
  #cancels = false;
  #isClosed = false;

  constructor(parts: BatchParts) {
    this.#parts = parts;
  }

  get hasSpare(): boolean {
    return this.#spare.size > 0;
  }

  begin(): void {
    const { recorder, chargeRun } = this.#parts;
    this.#removeRequests();
    for (const file of this.#filesOfKind(".reply")) this.putSpare(parse(file).name);
    const lives = [...recorder.state.batches.values()].map(async (batch) => {
      const results = await this.#track(this.#takeUp(batch));
      chargeRun(costOf(results), 1);
      for (const result of results) if ("usage" in result) this.putSpare(result.requestId);
    });
    if (lives.length === 0) return;
    this.#showWait();
    this.earlier = Promise.all(lives).then(() => {
      this.earlier = undefined;
    });
  }

  putSpare(requestId: string): void {
    const [digest = ""] = requestId.split("-");
    const alike = this.#spare.get(digest) ?? [];
    if (!alike.includes(requestId)) this.#spare.set(digest, [...alike, requestId]);
  }

  takeSpare(digest: string): string | undefined {
    const [requestId, ...others] = this.#spare.get(digest) ?? [];
    if (others.length > 0) this.#spare.set(digest, others);
    else this.#spare.delete(digest);
    return requestId;
  }

  /** Gives the results that there are once it has ended, or why the provider takes no batch. */
  send(model: string, betas: string[], requestIds: string[]): Promise<BatchResult[] | Refusal> {
    return this.#track(this.#createAndCollect(model, betas, requestIds));
  }

  /** What the provider has finished is still collected. */
  cancel(): void {
    this.#cancels = true;
    for (const [wake, type] of [...this.#wakers]) if (type === "collect" || type === "delay") wake();
  }

  async close(goesOn: boolean): Promise<void> {
    const { clock, recorder } = this.#parts;
    const stop = () => {
      this.#isClosed = true;
      for (const wake of [...this.#wakers.keys()]) wake();
    };
    if (goesOn) stop();
    else this.cancel();
    const cancelTimer = clock.after(CLOSING_MS, stop);
    while (this.#lives.size > 0) await Promise.all(this.#lives);
    cancelTimer();
    this.#removeRequests();
    const left = recorder.state.batches.size;
    if (left > 0)
      recorder.warn(
        `The provider still has ${count(left, "batch")} of this run. A resume collects what is finished, adds it to the bill, and deletes the rest.`,
      );
  }

  #filesOfKind(extension: string): string[] {
    const { batchesDir } = this.#parts.folder;
    return namesIn(batchesDir).flatMap((name) => (name.endsWith(extension) ? join(batchesDir, name) : []));
  }

  #removeRequests(): void {
    for (const file of this.#filesOfKind(".request")) rmSync(file, { force: true });
  }

  #track<Value>(life: Promise<Value>): Promise<Value | never[]> {
    const tracked = life
      .catch((error) => {
        this.#parts.halt(failureOf(error));
        return [];
      })
      .finally(() => this.#lives.delete(tracked));
    this.#lives.add(tracked);
    return tracked;
  }

  async #createAndCollect(model: string, betas: string[], requestIds: string[]): Promise<BatchResult[] | Refusal> {
    const { recorder, clock } = this.#parts;
    for (let tries = 1; ; tries++) {
      const batch: OpenBatch = {
        name: randomBytes(4).toString("hex"),
        model,
        requests: requestIds.length,
        openedAt: 0,
      };
      const creating = this.#creating.then(async () => {
        if (this.#cancels || this.#isClosed) return undefined;
        batch.openedAt = clock.now();
        recorder.commitOrThrow({ type: "batch_opened", ...batch });
        await recorder.save();
        return this.#order(batch, { type: "create", requestIds, betas });
      });
      this.#creating = creating.catch(() => {});
      const end = await creating;
      if (!end) return [];
      const creation = end.answer?.value as Creation | undefined;
      const isUnsent = creation ? "refusal" in creation : end.failure?.kind === "auth";
      if (isUnsent) this.#forget(batch);
      else if (creation && "id" in creation) this.#noteCreated(batch, creation.id);
      else await this.#find(batch);
      if (batch.id !== undefined) return this.#takeUp(batch);

      const refusal =
        creation && "refusal" in creation ? creation : { refusal: end.failure?.message ?? "", isFinal: isUnsent };
      // One that may exist must not be followed by another.
      if (recorder.state.batches.has(batch.name)) return [];
      if (refusal.isFinal || tries >= MAX_CREATIONS) return refusal;
      await this.#delay(batch, tries, refusal.refusal);
    }
  }

  /** From whatever step the journal has got to. */
  async #takeUp(batch: OpenBatch): Promise<BatchResult[]> {
    const { recorder } = this.#parts;
    if (batch.id === undefined) await this.#find(batch);
    const { name, id, model } = batch;
    if (id === undefined) return [];
    let results: BatchResult[] | null | undefined = [];
    if (!batch.hasEnded) {
      results = await this.#insist<BatchResult[] | null>(batch, () => ({
        type: "collect",
        id,
        cancels: this.#cancels,
      }));
      if (results === undefined) return [];
      if (results === null)
        recorder.warn(
          `${model} no longer has the batch ${id}. What it cost is not in the bill, and its requests go again.`,
        );
      recorder.commitOrThrow({ type: "batch_ended", name, usage: costOf(results ?? []) });
      await recorder.save();
      this.#showWait();
    }
    void this.#track(this.#delete(batch, id));
    return results ?? [];
  }

  async #delete(batch: OpenBatch, id: string): Promise<void> {
    const refusal = await this.#insist<string | null>(batch, () => ({ type: "delete", id }));
    if (refusal) this.#parts.recorder.warn(`${batch.model} did not delete the batch ${id}: ${headline(refusal, 300)}`);
    if (refusal !== undefined) this.#forget(batch);
  }

  async #find(batch: OpenBatch): Promise<void> {
    const { openedAt, requests } = batch;
    this.#showWait();
    const others = () => [...this.#parts.recorder.state.batches.values()].flatMap(({ id }) => id ?? []);
    const id = await this.#insist<string | null>(batch, () => ({ type: "find", openedAt, requests, others: others() }));
    if (id === null) this.#forget(batch);
    else if (id !== undefined) this.#noteCreated(batch, id);
  }

  #noteCreated(batch: OpenBatch, id: string): void {
    batch.id = id;
    this.#parts.recorder.commit({ type: "batch_created", name: batch.name, id });
    this.#showWait();
  }

  #forget({ name }: OpenBatch): void {
    this.#parts.recorder.record({ type: "batch_closed", name });
    this.#showWait();
  }

  /** For an order that is safe to repeat. Undefined if the launch ends first. */
  async #insist<Answer>(batch: OpenBatch, order: () => Order): Promise<Answer | undefined> {
    for (let failures = 0; !this.#isClosed; ) {
      const { answer, failure } = await this.#order(batch, order());
      if (answer) return answer.value as Answer;
      if (failure?.kind === "auth" || failure?.kind === "storage") {
        const message = `A batch of ${batch.model} cannot be collected. Mend that, then resume. ${failure.message}`;
        this.#parts.halt({ kind: failure.kind, message });
        break;
      }
      if (failure) await this.#delay(batch, ++failures, failure.message);
    }
    return undefined;
  }

  async #order({ name, model }: OpenBatch, order: Order): Promise<AttemptEnd> {
    const { localExecutor, project, folder } = this.#parts;
    const [provider = "", ...id] = model.split("/");
    const batch = { ...order, name, folder: folder.batchesDir };
    const spec = { ...errandIn(project), batch, model: { provider, id: id.join("/") } };
    const { promise, resolve } = Promise.withResolvers<AttemptEnd>();
    const attempt = localExecutor.start(spec, (event) => event.type === "ended" && resolve(event));
    const wake = () => attempt.send({ type: "cancel" });
    this.#wakers.set(wake, order.type);
    return promise.finally(() => this.#wakers.delete(wake));
  }

  async #delay({ name, model }: OpenBatch, failures: number, why: string): Promise<void> {
    if (this.#isClosed) return;
    const { promise, resolve: wake } = Promise.withResolvers<void>();
    const cancel = this.#parts.clock.after(Math.min(RETRY.maxMs, RETRY.firstMs * 2 ** (failures - 1)), wake);
    this.#wakers.set(wake, "delay");
    this.#troubles.set(name, `${model} does not answer about its batches: ${headline(why, 300)}`);
    this.#showWait();
    await promise;
    cancel();
    this.#wakers.delete(wake);
    this.#troubles.delete(name);
    this.#showWait();
  }

  #showWait(): void {
    const { recorder, waits } = this.#parts;
    const open = [...recorder.state.batches.values()].filter(({ hasEnded }) => !hasEnded);
    const requests = open.reduce((sum, batch) => sum + batch.requests, 0);
    const models = [...new Set(open.map(({ model }) => model))].join(" and ");
    const since = open[0] && localTime(open[0].openedAt);
    const [
      reason = since &&
        `${models} has had ${count(requests, "request")} in ${count(open.length, "batch")} since ${since}`,
    ] = this.#troubles.values();
    waits.setObstacle(this, reason ? { reason } : undefined);
  }
}
