// Watches one request below pi, which drops pings and the codes of errors in a stream, and rewrites some refusals.
import type { UnderlyingSource } from "node:stream/web";
import type { Api, AssistantMessage, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { type Evidence, isFields } from "./provider-error.ts";

/** An error event is the last thing read, and is short. */
const KEPT_CHUNKS = 4;
const CREDENTIAL_HEADER = /authorization|key|token|secret/;

/** Where undici keeps the dispatcher that pi has set up, with the user's proxy. This one serves every version of fetch. */
const PI_DISPATCHER = Symbol.for("undici.globalDispatcher.1");

/** pi's connection without its idle timeout, which would end long thinking after five minutes. `timeout` is Bun's. */
const NO_IDLE_TIMEOUT: object = {
  dispatcher: {
    dispatch: (options: object, handler: object) =>
      Reflect.get(globalThis, PI_DISPATCHER).dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
  },
  timeout: false,
};
/** To the SDKs 0 means at once. */
const NEVER_MS = 2 ** 31 - 1;

/** Bedrock's, Google's in pi 1.3, and any of an extension that is built on those. They say so before they send. */
const wiresWithoutFetch = new Set<Api>();

/** With identity federation pi would ask for a new token whenever `fetch` is another function than the last time. */
const takesFetch = ({ api, provider }: Model<Api>) =>
  !wiresWithoutFetch.has(api) && !(provider === "anthropic" && process.env.ANTHROPIC_FEDERATION_RULE_ID);

const isErrorEvent = (event: unknown) =>
  isFields(event) && (Boolean(event.error) || event.type === "error" || event.type === "response.failed");

export class Wiretap {
  readonly #model: Model<Api>;
  readonly #onTraffic: () => void;
  #evidence: Evidence = {};
  #sentHeaders: RequestInit["headers"];
  #lastChunks: Uint8Array[] = [];
  #hasOfferedFetch = false;

  constructor(model: Model<Api>, onTraffic: () => void) {
    this.#model = model;
    this.#onTraffic = onTraffic;
  }

  /** The request's options, with the tap in place and no retries but the run's. */
  attach(options: SimpleStreamOptions, mayIdle: boolean): SimpleStreamOptions {
    // pi passes no `maxRetries` to the AWS SDK, which would make three requests of each.
    if (this.#model.api === "bedrock-converse-stream") process.env.AWS_MAX_ATTEMPTS = "1";
    const tapped: SimpleStreamOptions = {
      ...options,
      maxRetries: 0,
      onResponse: (response, model) => {
        // Gemini's comes with no headers, so what `fetch` saw is worth more.
        if (response.status !== this.#evidence.status) this.#evidence = { ...response };
        return options.onResponse?.(response, model);
      },
      onProviderStreamEvent: (event, model) => {
        this.#onTraffic();
        if (isErrorEvent(event)) this.#evidence.body = event;
        return options.onProviderStreamEvent?.(event, model);
      },
    };
    if (mayIdle) tapped.timeoutMs = NEVER_MS;
    this.#hasOfferedFetch = takesFetch(this.#model);
    if (this.#hasOfferedFetch) {
      const send = options.fetch ?? globalThis.fetch;
      tapped.fetch = async (url, init) => {
        this.#evidence = {};
        this.#sentHeaders = init?.headers;
        return this.#watch(await send(url, mayIdle ? { ...init, ...NO_IDLE_TIMEOUT } : init));
      };
    }
    return tapped;
  }

  /** If so nothing was sent, and the next tap on this wire will offer no `fetch`. */
  wasTurnedDown({ errorMessage }: AssistantMessage): boolean {
    if (!this.#hasOfferedFetch || !errorMessage?.startsWith("Custom fetch is not supported")) return false;
    wiresWithoutFetch.add(this.#model.api);
    return true;
  }

  get evidence(): Evidence {
    const credentials = [...new Headers(this.#sentHeaders)].filter(([name]) => CREDENTIAL_HEADER.test(name));
    return {
      ...this.#evidence,
      body: this.#evidence.body ?? this.#lastErrorEvent(),
      secrets: credentials.map(([, value]) => value.replace(/^\w+ /, "")),
    };
  }

  /** The SDKs throw at an error event before pi can show it to anyone. */
  #lastErrorEvent(): unknown {
    const events =
      Buffer.concat(this.#lastChunks)
        .toString()
        .match(/(?<=^data:).*"error".*/gm) ?? [];
    try {
      return events.map((event) => JSON.parse(event)).find(isErrorEvent);
    } catch {
      return undefined;
    }
  }

  async #watch(response: Response): Promise<Response> {
    const { status, statusText, headers, body } = response;
    this.#onTraffic();
    this.#evidence = { status, headers: Object.fromEntries(headers) };
    if (!response.ok) this.#evidence.body = await response.clone().text();
    if (!response.ok || !body) return response;
    const reader = body.getReader();
    const source: UnderlyingSource<Uint8Array> = {
      pull: async (controller) => {
        const { done, value } = await reader.read();
        if (done) return controller.close();
        this.#onTraffic();
        if (this.#lastChunks.push(value) > KEPT_CHUNKS) this.#lastChunks.shift();
        controller.enqueue(value);
      },
      cancel: (reason) => reader.cancel(reason),
    };
    return new Response(new ReadableStream(source, { highWaterMark: 0 }), { status, statusText, headers });
  }
}
