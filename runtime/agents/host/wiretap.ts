// Watches one request below pi, which drops pings and the codes of errors in a stream, and rewrites some refusals.

import type { Api, AssistantMessage, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { tierIn } from "./flex.ts";
import { hasRefusedFetch, NEVER_MS, NO_IDLE_TIMEOUT, takesFetch, watchReads } from "./pi-workarounds.ts";
import { type Evidence, isFields, secretsIn } from "./provider-error.ts";
import { fetchWithoutCopies } from "./redirects.ts";

/** An error event is the last thing read, and is short. */
const KEPT_CHUNKS = 4;

const isErrorEvent = (event: unknown) =>
  isFields(event) && (Boolean(event.error) || event.type === "error" || event.type === "response.failed");

export class Wiretap {
  /** The one in which the provider says that it has served the request. */
  tier: unknown;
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
        this.tier = tierIn(event) ?? this.tier;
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
        return this.#watch(await fetchWithoutCopies(send, url, mayIdle ? { ...init, ...NO_IDLE_TIMEOUT } : init));
      };
    }
    return tapped;
  }

  /** If so nothing was sent, and the next tap on this wire will offer no `fetch`. */
  wasTurnedDown(reply: AssistantMessage): boolean {
    return this.#hasOfferedFetch && hasRefusedFetch(this.#model, reply);
  }

  get evidence(): Evidence {
    return {
      ...this.#evidence,
      body: this.#evidence.body ?? this.#lastErrorEvent(),
      secrets: secretsIn(new Headers(this.#sentHeaders)),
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
    const { status, headers, body } = response;
    this.#onTraffic();
    this.#evidence = { status, headers: Object.fromEntries(headers) };
    this.tier = headers.get("x-gemini-service-tier") ?? undefined;
    if (!response.ok) this.#evidence.body = await response.clone().text();
    else if (body)
      watchReads(body, (chunk) => {
        this.#onTraffic();
        if (this.#lastChunks.push(chunk) > KEPT_CHUNKS) this.#lastChunks.shift();
      });
    return response;
  }
}
