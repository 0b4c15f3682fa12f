// A scripted model behind the OpenAI chat API, on loopback, so that real pi runs with no provider and no cost.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text as readBody } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { defaultStep, type ModelRequest, readRequest, type Step } from "./script.ts";

/** Undefined leaves the request to `defaultStep`. A promise holds the reply until it settles. */
export type Responder = (request: ModelRequest) => Step | undefined | Promise<Step | undefined>;

/** In dollars for a million tokens. */
export const PRICES = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 3.75 };

const tokensIn = (text: string) => Math.ceil(text.length / 4);

export class ScriptedModel {
  respond: Responder | undefined;
  latencyMs = 0;
  /** Off for long benchmarks. */
  keepsRequests = true;
  requests: ModelRequest[] = [];
  /** How many requests are open, and the most that have been at once. */
  open = 0;
  peak = 0;
  inputTokens = 0;
  outputTokens = 0;
  url = "";
  readonly #server = createServer(
    (request, response) => void this.#serve(request, response).catch((error) => response.destroy(error)),
  );
  readonly #failures = new Map<string, number>();
  #toolCalls = 0;

  static async start(respond?: Responder): Promise<ScriptedModel> {
    const model = new ScriptedModel();
    model.respond = respond;
    await once(model.#server.listen(0, "127.0.0.1"), "listening");
    model.url = `http://127.0.0.1:${(model.#server.address() as AddressInfo).port}/v1`;
    return model;
  }

  /** Forgets the requests, the counts and the responder. */
  reset(): void {
    Object.assign(this, { respond: undefined, latencyMs: 0, requests: [], peak: 0, inputTokens: 0, outputTokens: 0 });
    this.#failures.clear();
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  /** The provider, as models.json and pi.registerProvider take it. */
  providerConfig(models: ({ id: string } & Record<string, unknown>)[] = [{ id: "main" }]) {
    const defaults = {
      cost: PRICES,
      contextWindow: 200_000,
      maxTokens: 16_384,
      reasoning: false,
      input: ["text" as const],
    };
    return {
      baseUrl: this.url,
      api: "openai-completions",
      apiKey: "none",
      models: models.map((model) => ({ ...defaults, name: model.id, ...model })),
    };
  }

  /** Makes `dir` an agent directory whose default model is scripted/main. */
  writeAgentDir(dir: string, settings: object = {}, models?: Parameters<ScriptedModel["providerConfig"]>[0]): void {
    mkdirSync(dir, { recursive: true });
    writeFileSync(join(dir, "models.json"), JSON.stringify({ providers: { scripted: this.providerConfig(models) } }));
    writeFileSync(
      join(dir, "settings.json"),
      JSON.stringify({ defaultProvider: "scripted", defaultModel: "main", ...settings }),
    );
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const raw = await readBody(incoming);
    const request = readRequest(JSON.parse(raw), incoming.headers.authorization);
    if (this.keepsRequests) this.requests.push(request);
    this.peak = Math.max(this.peak, ++this.open);
    response.on("close", () => this.open--);

    const step = (await this.respond?.(request)) ?? defaultStep(request);
    const delay = step.ms ?? this.latencyMs;
    if (delay > 0) await sleep(delay, undefined, { ref: false });
    if (response.destroyed) return;
    if (this.#isDueToFail(request, step)) {
      response.writeHead(step.status as number, { "content-type": "application/json", ...step.headers });
      response.end(JSON.stringify({ error: { message: step.error ?? "scripted failure" } }));
    } else {
      this.#reply(request, step, tokensIn(raw), response);
    }
  }

  #isDueToFail({ prompt, turn }: ModelRequest, { status, times = Number.POSITIVE_INFINITY }: Step): boolean {
    if (!status) return false;
    const key = `${turn} ${prompt}`;
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    return failures <= times;
  }

  #reply(
    { model, cap = Number.POSITIVE_INFINITY, lastToolResult }: ModelRequest,
    step: Step,
    input: number,
    response: ServerResponse,
  ) {
    const spoken = step.words ? "abc ".repeat(step.words) : step.echoTool ? (lastToolResult ?? "") : (step.say ?? "ok");
    const whole = step.tool ? JSON.stringify(step.args ?? {}) : spoken;
    const text = step.ignoresCap ? whole : whole.slice(0, cap * 4);
    const usage = { prompt_tokens: input, completion_tokens: tokensIn(text) };
    this.inputTokens += usage.prompt_tokens;
    this.outputTokens += usage.completion_tokens;

    const call = {
      index: 0,
      id: `call_${++this.#toolCalls}`,
      type: "function",
      function: { name: step.tool, arguments: text },
    };
    const delta = step.tool ? { role: "assistant", tool_calls: [call] } : { role: "assistant", content: text };
    const reason = text.length < whole.length ? "length" : step.tool ? "tool_calls" : "stop";
    const chunks = [
      { choices: [{ index: 0, delta }] },
      { choices: [{ index: 0, delta: {}, finish_reason: reason }], usage },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(
      `${chunks.map((chunk) => `data: ${JSON.stringify({ id: "scripted", model, ...chunk })}\n\n`).join("")}data: [DONE]\n\n`,
    );
  }
}
