// Agent hosts load none of the user's extensions. A request that needs one is relayed: the user's pi sends it.
import type { StreamFn } from "@earendil-works/pi-agent-core";
import type { Api, Model } from "@earendil-works/pi-ai";
import { messageOf } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import type { AttemptSpec } from "./executor.ts";
import type { Progress, RelayCommand, RelayEvent } from "./host-protocol.ts";

const loadExchange = lazy(() => import("./host/exchange.ts"));

/** A reply comes in thousands of pieces, and the host need not hear of each. */
const PROGRESS_MS = 50;

/** The providers of the user's pi, as they are at the moment of asking. */
export interface Providers {
  /** The model, if a host could not reach it as the user's pi does. */
  relayedModel(model: AttemptSpec["model"]): Model<Api> | undefined;
  /** Sends as the user's pi does. `isCapped` says that the request's output limit is a budget's. */
  sender(isCapped: boolean): StreamFn;
}

/** Sends the relayed requests of one attempt, which has one at a time. */
export class Relay {
  readonly #providers: Providers;
  readonly #report: (event: RelayEvent) => void;
  #inFlight: AbortController | undefined;

  constructor(providers: Providers, report: (event: RelayEvent) => void) {
    this.#providers = providers;
    this.#report = report;
  }

  obey(command: RelayCommand): void {
    if (command.type === "abort") this.#inFlight?.abort();
    // A stray rejection here would end the user's pi.
    else this.#send(command).catch((error) => this.#report({ type: "failed", message: messageOf(error) }));
  }

  async #send({ request, options }: Extract<RelayCommand, { type: "send" }>): Promise<void> {
    this.#inFlight = new AbortController();
    const { signal } = this.#inFlight;
    const { exchange } = await loadExchange();
    const result = await exchange(this.#providers.sender(options.cap !== null), request, {
      ...options,
      signal,
      isRelayed: true,
      onSignOfLife: this.#reporterOf("onSignOfLife"),
      onContent: this.#reporterOf("onContent"),
    });
    this.#report({ type: "exchanged", result });
  }

  #reporterOf(type: Progress): () => void {
    let quietUntil = 0;
    return () => {
      if (performance.now() < quietUntil) return;
      quietUntil = performance.now() + PROGRESS_MS;
      this.#report({ type });
    };
  }
}
