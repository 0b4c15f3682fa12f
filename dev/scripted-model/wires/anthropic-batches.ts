// Anthropic's message batches. Nothing of a batch is known until all of it has ended, and its results come in any order.
import type { IncomingMessage, ServerResponse } from "node:http";
import { text as readBody } from "node:stream/consumers";
import type { Wire } from "../../lab/wire.ts";
import { type ModelRequest, NO_TOKENS, type Step, type Tokens } from "../script.ts";
import { anthropic } from "./anthropic.ts";
import { PromptCache } from "./anthropic-cache.ts";
import { type Reply, readRequest, signatureOf } from "./protocol.ts";

export const BATCHES_PATH = /\/v1\/messages\/batches(?:\/(\w+)(?:\/(cancel|results))?)?$/;
const CUSTOM_ID = /^[a-zA-Z0-9_-]{1,64}$/;
const NOT_IN_A_BATCH = ["stream", "fallbacks", "thread", "betas"];
const KINDS = ["succeeded", "errored", "canceled", "expired"];

export interface Batch {
  id: string;
  createdAt: number;
  size: number;
  /** Those that have no result yet. */
  waiting: { custom_id: string; params: Wire }[];
  results: { custom_id: string; result: Wire }[];
  headers: IncomingMessage["headers"];
  status: "in_progress" | "canceling" | "ended";
  isDeleted?: boolean;
}

/** The server's side of one request: it bills the reply, or gives the step that fails it. */
type Serve = (request: ModelRequest, input: Tokens) => Promise<Reply | Step>;

function messageOf({ serial, model, thinkingTokens, thought, tool, text, isCut, usage }: Reply): Wire {
  const answer = tool
    ? { type: "tool_use", id: `toolu_${serial}`, name: tool, input: isCut ? {} : JSON.parse(text) }
    : { type: "text", text };
  return {
    ...{ id: `msg_${serial}`, type: "message", role: "assistant", model },
    content: [
      ...(thinkingTokens ? [{ type: "thinking", thinking: thought, signature: signatureOf(thought) }] : []),
      answer,
    ],
    stop_reason: isCut ? "max_tokens" : tool ? "tool_use" : "end_turn",
    usage: {
      input_tokens: usage.input,
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
      output_tokens: usage.output,
      service_tier: "batch",
    },
  };
}

export class MessageBatches {
  readonly all: Batch[] = [];
  /** The share of requests that find what the cache has. It is the batches' own, as a live request comes too late for it. */
  hits = 1;
  /** The share that expire. */
  expiries = 0;
  /** How long a batch takes. With Infinity it ends only by `end` or a cancel. */
  takesMs: (batch: Batch) => number = () => 0;
  /** Hears of a batch before its creator does. "drop" cuts that connection, and a status refuses the batch. */
  onCreate: (batch: Batch) => Promise<unknown> | "drop" | number | undefined = () => undefined;
  refuses: (incoming: IncomingMessage) => { status: number; message?: string } | undefined = () => undefined;
  /** Of each `results_url`. Behind a proxy it is not the address that was asked. */
  origin: string | undefined;
  polls = 0;
  readonly #serve: Serve;
  readonly #cache = new PromptCache();
  #seed = 1;

  constructor(serve: Serve) {
    this.#serve = serve;
  }

  get open(): Batch[] {
    return this.all.filter(({ status }) => status !== "ended");
  }

  /** Serves so many of its requests, as it does in time. */
  async work(batch: Batch, requests = batch.waiting.length): Promise<void> {
    for (const { custom_id, params } of batch.waiting.splice(0, requests))
      batch.results.splice(this.#random() * batch.results.length, 0, {
        custom_id,
        result: await this.#resultOf(params, batch),
      });
  }

  async end(batch: Batch): Promise<void> {
    if (batch.status === "in_progress") await this.work(batch);
    for (const { custom_id } of batch.waiting.splice(0))
      batch.results.push({ custom_id, result: { type: "canceled" } });
    if (batch.results.length === batch.size) batch.status = "ended";
  }

  async handle(incoming: IncomingMessage, response: ServerResponse, pathname: string): Promise<void> {
    const [, id, action] = BATCHES_PATH.exec(pathname) ?? [];
    const send = (body: unknown, status = 200) =>
      void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    const refuse = (status: number, message: string) => send(anthropic.plainError(status, message).body, status);
    const shown = (batch: Batch) => this.#shown(batch, this.origin ?? `http://${incoming.headers.host}`);
    const kept = this.all.filter(({ isDeleted }) => !isDeleted);
    if (!incoming.headers["x-api-key"]) return refuse(401, "x-api-key header is required");
    const refusal = this.refuses(incoming);
    if (refusal) return refuse(refusal.status, refusal.message ?? "It is refused.");
    if (!id && incoming.method === "GET") return send({ data: kept.toReversed().map(shown), has_more: false });
    if (!id) {
      const { requests } = JSON.parse(await readBody(incoming));
      const ids = new Set<string>(requests.map(({ custom_id }: Wire) => custom_id));
      if (ids.size < requests.length || ![...ids].every((each) => CUSTOM_ID.test(each)))
        return refuse(400, "custom_id must be unique, and match ^[a-zA-Z0-9_-]{1,64}$");
      const batch: Batch = {
        ...{ id: `msgbatch_${this.all.length + 1}`, createdAt: Date.now(), headers: incoming.headers },
        ...{ size: requests.length, waiting: requests, results: [], status: "in_progress" },
      };
      const verdict = this.onCreate(batch);
      if (typeof verdict === "number") return refuse(verdict, "No batch is taken.");
      this.all.push(batch);
      const takesMs = this.takesMs(batch);
      if (Number.isFinite(takesMs)) setTimeout(() => this.end(batch), takesMs).unref();
      return (await verdict) === "drop" ? void response.destroy() : send(shown(batch));
    }
    const batch = kept.find((each) => each.id === id);
    if (!batch) return refuse(404, `No batch ${id}`);
    const hasEnded = batch.status === "ended";
    if (action === "cancel") {
      if (hasEnded) return refuse(400, "The batch has already ended.");
      batch.status = "canceling";
      setImmediate(() => this.end(batch));
    } else if (action === "results" || incoming.method === "DELETE") {
      if (!hasEnded) return refuse(400, "The batch is still being processed.");
      if (action) return void response.end(batch.results.map((line) => `${JSON.stringify(line)}\n`).join(""));
      batch.isDeleted = true;
      return send({ id, type: "message_batch_deleted" });
    } else this.polls++;
    send(shown(batch));
  }

  #shown({ id, createdAt, size, results, status }: Batch, origin: string): Wire {
    const told = status === "ended" ? results : [];
    const counts = KINDS.map((kind) => [kind, told.filter(({ result }) => result.type === kind).length]);
    return {
      ...{ id, type: "message_batch", processing_status: status, archived_at: null },
      created_at: new Date(createdAt).toISOString(),
      request_counts: { processing: size - told.length, ...Object.fromEntries(counts) },
      results_url: status === "ended" ? `${origin}/v1/messages/batches/${id}/results` : null,
    };
  }

  async #resultOf(params: Wire, { headers }: Batch): Promise<Wire> {
    const errored = (status: number, message: string) => ({
      type: "errored",
      error: anthropic.plainError(status, message).body,
    });
    if (this.#random() < this.expiries) return { type: "expired" };
    const request = { ...readRequest(anthropic, "", JSON.stringify(params), headers), tier: "batch" };
    const extra = NOT_IN_A_BATCH.find((field) => field in params);
    const invalid = extra ? `${extra}: Extra inputs are not permitted` : anthropic.invalid(request);
    if (invalid) return errored(400, invalid);
    const { input, store } = this.#cache.lookUp(params, Date.now());
    store(Date.now());
    const missed = { ...NO_TOKENS, input: input.input, cacheWrite: input.cacheRead + input.cacheWrite };
    const reply = await this.#serve(request, this.#random() < this.hits ? input : missed);
    if ("serial" in reply) return { type: "succeeded", message: messageOf(reply) };
    return errored(reply.status ?? 500, reply.error ?? "scripted failure");
  }

  /** Lehmer's generator. */
  #random(): number {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed / 2_147_483_647;
  }
}
