// Carries out one order about a message batch, through Anthropic's SDK.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Anthropic, APIError } from "@anthropic-ai/sdk";
import type { Api, Model } from "@earendil-works/pi-ai";
import { syncAll } from "../../common/durable.ts";
import { messageOf, WorkflowError } from "../../common/errors.ts";
import { writeAtomic } from "../../common/files.ts";
import { type BatchOrder, type BatchResult, type Creation, replyPathIn, requestPathIn } from "../batch-protocol.ts";
import type { AttemptEnd, AttemptSpec } from "../executor.ts";
import { usageOfBatched } from "./batched-request.ts";
import { secretsIn, withoutKeys } from "./provider-error.ts";
import type { SharedServices } from "./services.ts";

type Order<Type> = Extract<BatchOrder, { type: Type }>;
type Batch = Anthropic.Beta.Messages.BetaMessageBatch;

/** A batch is asked about a tenth of its wait apart, within these bounds. */
const POLL = { share: 0.1, minMs: 250, maxMs: 60_000 };
/** How far this machine's clock may be ahead of the provider's. */
const CLOCK_SKEW_MS = 15 * 60_000;
/** An upload that a killed process had completed may take a moment to be listed. */
const LISTING_DELAY_MS = 3000;
/** The provider had trouble, so the same request may well pass in the next batch. */
const PASSING_ERRORS = ["api_error", "overloaded_error", "rate_limit_error", "timeout_error"];
const REQUEST_ID = /^[0-9a-f-]+$/;

const statusOf = (error: unknown) => (error instanceof APIError ? error.status : undefined);
const isRefusedForGood = (status = 500) => status < 500 && status !== 408 && status !== 429;
const sizeOf = ({ request_counts }: Batch) => Object.values(request_counts).reduce((sum, count) => sum + count, 0);

/** It takes credentials only from pi, and sends them only to the model's address. */
class Client extends Anthropic {
  protected override _shouldResolveDefaultCredentials(): boolean {
    return false;
  }

  /** A proxy passes on a `results_url` that leads past it. */
  override buildURL(...[path, ...rest]: Parameters<Anthropic["buildURL"]>): string {
    return super.buildURL(path.replace(/^https?:.*?(?=\/v1\/messages\/batches\/)/, ""), ...rest);
  }
}

class BatchClient {
  readonly #batches: Anthropic["beta"]["messages"]["batches"];
  readonly #model: Model<Api>;
  readonly #options: { signal: AbortSignal };
  readonly #secrets: string[];

  constructor(client: Anthropic, model: Model<Api>, signal: AbortSignal, secrets: string[]) {
    this.#secrets = secrets;
    this.#batches = client.beta.messages.batches;
    this.#model = model;
    this.#options = { signal };
  }

  /** Never sent twice: a request that got no answer may have created the batch. */
  async create({ folder, name, requestIds, betas }: Order<"create">): Promise<Creation> {
    const requests = requestIds.map((requestId) => ({
      custom_id: `${name}-${requestId}`,
      params: JSON.parse(readFileSync(requestPathIn(folder, requestId), "utf8")),
    }));
    try {
      const { id } = await this.#batches.create({ requests, betas }, { ...this.#options, maxRetries: 0 });
      return { id };
    } catch (error) {
      const status = statusOf(error);
      const isFinal = isRefusedForGood(status);
      if (isFinal || status === 429 || status === 529) return { refusal: this.#masked(messageOf(error)), isFinal };
      throw error;
    }
  }

  /** A batch has no metadata, so only its results can tell whose it is. Nothing else is done with another's. */
  async find(order: Order<"find">, isLastLook = false): Promise<string | null> {
    const { name, openedAt, requests, others } = order;
    const distanceOf = ({ created_at }: Batch) => Math.abs(Date.parse(created_at) - openedAt);
    const alike: Batch[] = [];
    for await (const batch of this.#batches.list({ limit: 100 }, this.#options)) {
      if (Date.parse(batch.created_at) < openedAt - CLOCK_SKEW_MS) break;
      if (sizeOf(batch) === requests && !others.includes(batch.id)) alike.push(batch);
    }
    for (const { id } of alike.sort((a, b) => distanceOf(a) - distanceOf(b))) {
      for await (const { custom_id } of (await this.#resultsOf(id)) ?? []) {
        if (custom_id.startsWith(`${name}-`)) return id;
        break;
      }
    }
    if (isLastLook) return null;
    await sleep(LISTING_DELAY_MS, undefined, this.#options);
    return this.find(order, true);
  }

  async collect({ folder, name, id, cancels }: Order<"collect">): Promise<BatchResult[] | null> {
    // One that has ended or is gone refuses this, and the next request shows which.
    if (cancels)
      await this.#batches.cancel(id, {}, this.#options).catch((error) => {
        if (!isRefusedForGood(statusOf(error))) throw error;
      });
    const lines = await this.#resultsOf(id);
    if (!lines) return null;
    const results: BatchResult[] = [];
    const stored = [folder];
    for await (const { custom_id, result } of lines) {
      const requestId = custom_id.slice(name.length + 1);
      if (!REQUEST_ID.test(requestId)) continue;
      if (result.type === "succeeded") {
        stored.push(replyPathIn(folder, requestId));
        writeAtomic(replyPathIn(folder, requestId), JSON.stringify(result.message));
        results.push({ requestId, usage: usageOfBatched(this.#model, result.message) });
      } else if (result.type === "errored") {
        const { type, message } = result.error.error;
        results.push({ requestId, problem: this.#masked(message), isRefused: !PASSING_ERRORS.includes(type) });
      } else results.push({ requestId, problem: `The request's batch has ${result.type} it`, isRefused: false });
    }
    await syncAll(stored);
    return results;
  }

  async delete({ id }: Order<"delete">): Promise<string | null> {
    try {
      await this.#batches.delete(id, {}, this.#options);
      return null;
    } catch (error) {
      const status = statusOf(error);
      // With other credentials it may pass.
      if (status === 401 || !isRefusedForGood(status)) throw error;
      return status === 404 ? null : this.#masked(messageOf(error));
    }
  }

  #masked(text: string): string {
    return withoutKeys(text, this.#secrets);
  }

  /** Once it has ended. Undefined if it was deleted, or its results are too old. */
  async #resultsOf(id: string) {
    try {
      for (const start = Date.now(); ; ) {
        const { processing_status, archived_at } = await this.#batches.retrieve(id, {}, this.#options);
        if (archived_at) return undefined;
        if (processing_status === "ended") return await this.#batches.results(id, {}, this.#options);
        const gapMs = Math.min(POLL.maxMs, Math.max(POLL.minMs, (Date.now() - start) * POLL.share));
        await sleep(gapMs, undefined, this.#options);
      }
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }
}

function carryOut(order: BatchOrder, batches: BatchClient) {
  switch (order.type) {
    case "create":
      return batches.create(order);
    case "find":
      return batches.find(order);
    case "collect":
      return batches.collect(order);
    case "delete":
      return batches.delete(order);
  }
}

export async function endOfOrder(
  { batch, model: { provider, id } }: AttemptSpec & { batch: BatchOrder },
  { models, ready }: SharedServices,
  signal: AbortSignal,
): Promise<AttemptEnd> {
  const secrets: string[] = [];
  try {
    await ready;
    const model = models.getModel(provider, id);
    const auth = model && (await models.getAuth(model, { signal }))?.auth;
    if (!model || !auth) throw new WorkflowError("auth", `The agent host has no credentials for ${provider}/${id}.`);
    const { apiKey = null, baseUrl: baseURL = model.baseUrl } = auth;
    const defaultHeaders = { ...model.headers, ...auth.headers };
    secrets.push(apiKey ?? "", ...secretsIn(Object.entries(defaultHeaders)));
    const client = new Client({ apiKey, authToken: null, baseURL, defaultHeaders });
    return { answer: { value: await carryOut(batch, new BatchClient(client, model, signal, secrets)) } };
  } catch (error) {
    if (signal.aborted) return {};
    const isAuth = statusOf(error) === 401 || statusOf(error) === 403;
    const kind = error instanceof WorkflowError ? error.kind : isAuth ? "auth" : "provider";
    return { failure: { kind, message: withoutKeys(messageOf(error), secrets) } };
  }
}
