// A scripted model on loopback, so that real pi runs with no provider and no cost. It speaks four wires, chosen by path.
//
//   const lab = await Lab.open(t, { wires: true });   // scripted/*, and the models of models.ts:
//       // claude/main, claude/thinker (a budget), claude/adaptive, gpt/main, gpt/thinker, gemini/main, gemini/2.5-pro
//   lab.model.respond = ({ prompt }) => ({ say: prompt, think: 9000, silentMs: 500 });   // a Step of script.ts
//   lab.model.respond = manyTurns(20, { path: "a.txt", each: { ms: 50 } });              // 20 reads, then an answer
//   lab.model.respond = () => ({ trouble: { kind: "overloaded", at: "mid-stream" }, times: 1 });
//
//   const switchOff = lab.model.faults.add(widthLimit(4), afterRequests(10, outage({ ms: 5000 })));   // faults.ts
//   lab.model.faults.add(only(({ api }) => api === "openai-responses", drops({ share: 0.2, at: "mid-stream" })));
//   const listenAgain = lab.model.refuseConnections();
//
//   Object.assign(lab.model.batches, { hits: 0.7, expiries: 0.05, takesMs: () => 500 });   // anthropic-batches.ts
//   lab.model.flex = "full";
//
//   lab.model.traffic    // requests, served, refused, broken, aborted, repeats, arrivals, tokens, dollars
//   lab.model.peak       // the most that were being served at once
//   lab.model.requests   // each with its body, headers, cap, thinking, outcome, billed and invalid
//
// A fault meets every request, those of the main conversation too, and one that it refuses never reaches `respond`.
// The wires follow the providers' documentation and public reports. None is a recording of a service.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse, STATUS_CODES } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text as readBody } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Faults, type Trouble } from "./faults.ts";
import { type ModelConfig, modelOn, PRICES, PROVIDERS, withDefaults } from "./models.ts";
import { beatsOf, play, replyTo } from "./reply.ts";
import { defaultStep, type ModelRequest, NO_TOKENS, type Step, type Tokens } from "./script.ts";
import { Traffic } from "./traffic.ts";
import { anthropic } from "./wires/anthropic.ts";
import { BATCHES_PATH, MessageBatches } from "./wires/anthropic-batches.ts";
import { PromptCache } from "./wires/anthropic-cache.ts";
import { Threads } from "./wires/anthropic-threads.ts";
import { completions } from "./wires/completions.ts";
import { gemini } from "./wires/gemini.ts";
import { openAiError } from "./wires/openai-errors.ts";
import { type HttpError, type Protocol, readRequest } from "./wires/protocol.ts";
import { responses } from "./wires/responses.ts";

export { PRICES };

/** Undefined leaves the request to `defaultStep`. A promise holds the reply until it settles. */
export type Responder = (request: ModelRequest) => Step | undefined | Promise<Step | undefined>;

const PROTOCOLS = [completions, anthropic, responses, gemini];
const STREAM_HEADERS = { "content-type": "text/event-stream" };
/** Lets a client read what came before a stream breaks. */
const BREAK_MS = 20;

interface Exchange {
  protocol: Protocol;
  request: ModelRequest;
  response: ServerResponse;
  /** The one that saw it arrive: a request may outlive a reset. */
  traffic: Traffic;
}

export class ScriptedModel {
  respond: Responder | undefined;
  latencyMs = 0;
  /** Off for long benchmarks. */
  keepsRequests = true;
  requests: ModelRequest[] = [];
  readonly faults = new Faults<ModelRequest>();
  traffic = new Traffic();
  /** For a model whose `compat` has `supportsMessageThreads`. */
  readonly threads = new Threads();
  batches = this.#newBatches();
  /** What becomes of a request for that tier. A proxy may ignore it. */
  flex: "served" | "full" | "absent" | "ignored" = "served";
  /** How many requests are being served, and the most that have been at once. */
  open = 0;
  peak = 0;
  readonly #server = createServer(
    // After a stall, Node's default would close an idle socket that already holds the next request.
    { keepAliveTimeout: 0 },
    (request, response) => void this.#serve(request, response).catch((error) => response.destroy(error)),
  );
  readonly #failures = new Map<string, number>();
  #cache = new PromptCache();
  #ownModels: ModelConfig[] = [];
  #port = 0;
  #replies = 0;

  static async start(respond?: Responder): Promise<ScriptedModel> {
    const model = new ScriptedModel();
    model.respond = respond;
    await model.#listen();
    return model;
  }

  get url(): string {
    return `http://127.0.0.1:${this.#port}/v1`;
  }

  /** Cached or not. */
  get inputTokens(): number {
    const { input, cacheRead, cacheWrite } = this.traffic.tokens;
    return input + cacheRead + cacheWrite;
  }

  get outputTokens(): number {
    return this.traffic.tokens.output;
  }

  /** Forgets the requests, the counts, the cache, the faults and the responder. */
  reset(): void {
    Object.assign(this, { respond: undefined, latencyMs: 0, requests: [], peak: 0, traffic: new Traffic() });
    [this.#cache, this.batches, this.flex] = [new PromptCache(), this.#newBatches(), "served"];
    this.#failures.clear();
    this.faults.clear();
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  /** Cuts what is open and leaves the port closed, until the function that it gives is called. */
  refuseConnections(): () => Promise<void> {
    this.close();
    return () => this.#listen();
  }

  /** The provider of the completions wire, as models.json and pi.registerProvider take it. */
  providerConfig(models: ModelConfig[] = [{ id: "main" }]) {
    return {
      baseUrl: this.url,
      api: completions.api,
      apiKey: "none",
      models: models.map(withDefaults),
    };
  }

  /** The provider of another wire. */
  wireConfig(provider: keyof typeof PROVIDERS) {
    const { path, ...config } = PROVIDERS[provider];
    return { ...config, baseUrl: new URL(this.url).origin + path, apiKey: "none" };
  }

  /** Makes `dir` an agent directory whose default model is scripted/main. `wires` adds the other providers. */
  writeAgentDir(dir: string, settings: object = {}, models?: ModelConfig[], wires = false): void {
    const others = wires ? (Object.keys(PROVIDERS) as (keyof typeof PROVIDERS)[]) : [];
    const providers = {
      scripted: this.providerConfig(models),
      ...Object.fromEntries(others.map((name) => [name, this.wireConfig(name)])),
    };
    this.#ownModels = providers.scripted.models;
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, "models.json"), JSON.stringify({ providers }));
    writeFileSync(
      join(dir, "settings.json"),
      JSON.stringify({ defaultProvider: "scripted", defaultModel: "main", ...settings }),
    );
  }

  async #listen(): Promise<void> {
    await once(this.#server.listen(this.#port, "127.0.0.1"), "listening");
    this.#port = (this.#server.address() as AddressInfo).port;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname } = new URL(incoming.url ?? "", this.url);
    if (BATCHES_PATH.test(pathname)) return this.batches.handle(incoming, response, pathname);
    const protocol = PROTOCOLS.find(({ path }) => path.test(pathname));
    if (!protocol) return void response.writeHead(404).end();
    const raw = await readBody(incoming);
    const thread =
      protocol === anthropic && raw.includes('"previous_message_id"') && this.threads.expand(JSON.parse(raw));
    if (thread && "error" in thread) return sendError(response, thread.error);
    const request = readRequest(protocol, pathname, thread ? JSON.stringify(thread.body) : raw, incoming.headers);
    const exchange = { protocol, request, response, traffic: this.traffic };
    if (this.keepsRequests) this.requests.push(request);
    this.traffic.arrivals.push(request.receivedAt);

    request.invalid = protocol.invalid(request);
    if (request.invalid) return refuse(exchange, protocol.plainError(400, request.invalid));
    if (request.tier === "flex" && this.flex === "ignored") request.tier = undefined;
    if (request.tier === "flex" && this.flex !== "served") return refuse(exchange, noFlex(protocol, this.flex));
    const fault = this.faults.admit(request, request.receivedAt);
    if (fault && fault.at !== "mid-stream") return fail(exchange, fault);
    this.peak = Math.max(this.peak, ++this.open);
    response.on("close", () => {
      this.open--;
      this.faults.release(request);
      exchange.traffic.end(request, "aborted");
    });

    const cached = protocol === anthropic ? this.#cache.lookUp(request.body, request.receivedAt) : undefined;
    const step = (await this.respond?.(request)) ?? defaultStep(request);
    const delay = step.ms ?? this.latencyMs;
    if (delay > 0) await sleep(delay, undefined, { ref: false });
    if (response.destroyed) return;
    const isDue = this.#isDueToFail(request, step);
    if (isDue && step.status)
      return refuse(exchange, {
        ...protocol.plainError(step.status, step.error ?? "scripted failure"),
        headers: step.headers,
      });
    const trouble = (isDue ? step.trouble : undefined) ?? fault;
    if (trouble && trouble.at !== "mid-stream") return fail(exchange, trouble);
    cached?.store(Date.now());
    await this.#reply(exchange, step, cached?.input ?? { ...NO_TOKENS, input: request.inputTokens }, trouble);
  }

  #newBatches(): MessageBatches {
    return new MessageBatches(async (request, input) => {
      if (this.keepsRequests) this.requests.push(request);
      const step = (await this.respond?.(request)) ?? defaultStep(request);
      const hasFailed = this.#isDueToFail(request, step);
      this.traffic.end(request, hasFailed ? "refused" : "served");
      if (hasFailed) return step;
      const reply = replyTo(request, step, input, ++this.#replies);
      this.traffic.bill(request, reply.usage, modelOn(request.api, request.model)?.cost ?? PRICES);
      return reply;
    });
  }

  #isDueToFail({ prompt, turn }: ModelRequest, { status, trouble, times = Infinity }: Step): boolean {
    if (!status && !trouble) return false;
    const key = `${turn} ${prompt}`;
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    return failures <= times;
  }

  async #reply(exchange: Exchange, step: Step, input: Tokens, trouble: Trouble | undefined): Promise<void> {
    const { protocol, request, response, traffic } = exchange;
    const model = modelOn(request.api, request.model) ?? this.#ownModels.find(({ id }) => id === request.model);
    const bill = (tokens: Partial<Tokens>) => traffic.bill(request, tokens, model?.cost ?? PRICES);
    const reply = replyTo(request, step, input, ++this.#replies);
    bill(input);
    response.writeHead(200, STREAM_HEADERS);
    const rest = await play(beatsOf(reply, protocol.frames(reply), step, Boolean(trouble)), {
      isGone: () => response.destroyed,
      write: (frames) => response.write(frames),
      bill: (output) => bill({ output }),
    });
    if (response.destroyed) return;
    traffic.end(request, trouble ? "broken" : "served");
    if (!trouble) this.threads.store(request.body, reply);
    if (trouble) await breakStream(exchange, rest, trouble);
    else response.end(rest);
  }
}

function noFlex(protocol: Protocol, why: string): HttpError {
  if (why === "absent") return protocol.plainError(400, "Flex is not available for this model.");
  if (protocol === gemini) return protocol.plainError(503, "The service is currently unavailable.");
  return openAiError(429, "resource_unavailable", "resource_unavailable", "Resource Unavailable");
}

function errorOf(protocol: Protocol, trouble: Trouble): HttpError | undefined {
  const { kind, status } = trouble;
  if (kind === "dropped") return undefined;
  const error = protocol.errorOf({ ...trouble, kind }, Date.now());
  return status && status !== error.status ? protocol.plainError(status, STATUS_CODES[status] ?? "Overloaded") : error;
}

function refuse({ request, response, traffic }: Exchange, error: HttpError): void {
  traffic.end(request, "refused");
  sendError(response, error);
}

function sendError(response: ServerResponse, { status, headers, body }: HttpError): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** Trouble that comes before any of the reply. */
async function fail(exchange: Exchange, trouble: Trouble): Promise<void> {
  const { protocol, request, response, traffic } = exchange;
  const error = errorOf(protocol, trouble);
  traffic.end(request, "refused");
  if (trouble.at) {
    response.writeHead(200, STREAM_HEADERS);
    await breakStream(exchange, "", trouble);
  } else if (error) refuse(exchange, error);
  else response.socket?.resetAndDestroy();
}

async function breakStream({ protocol, response }: Exchange, sentFirst: string, trouble: Trouble): Promise<void> {
  response.write(sentFirst);
  await sleep(BREAK_MS);
  const error = errorOf(protocol, trouble);
  if (error) response.end(protocol.errorFrame(error));
  else response.destroy();
}
