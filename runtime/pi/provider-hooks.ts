// Runs the provider hooks of the user's extensions on agents' requests.
import { setTimeout as sleep } from "node:timers/promises";
import type { Api, Model, ModelsSimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext, ExtensionRunner } from "@earendil-works/pi-coding-agent";
import { limitsOf } from "./payload-limits.ts";
import { asRunnerFor, isActive, latestSession, runnerOf } from "./workarounds.ts";

const HOOKS = [
  "before_provider_request",
  "before_provider_headers",
  "after_provider_response",
  "provider_stream_event",
];
const SESSION_WAIT_MS = 5000;

/** The hooks of a session, and after /new or /reload those of the one that has taken its place. */
export class ProviderHooks {
  #ctx: ExtensionContext;
  #runner: ExtensionRunner | undefined;

  constructor(ctx: ExtensionContext) {
    this.#ctx = ctx;
    this.#runner = runnerOf(ctx);
  }

  get exist(): boolean {
    this.#follow();
    return HOOKS.some((hook) => this.#runner?.hasHandlers(hook));
  }

  /** Gives the options with the hooks in them, as pi sets them for a request of its own. */
  async addTo(
    options: ModelsSimpleStreamOptions,
    model: Model<Api>,
    isCapped: boolean,
  ): Promise<ModelsSimpleStreamOptions> {
    // Between two sessions a hook that uses its context would throw, and pi would send the request without it.
    const deadline = Date.now() + SESSION_WAIT_MS;
    while (this.exist && !isActive(this.#ctx) && Date.now() < deadline) await sleep(20);
    if (!this.#runner || !this.exist) return options;
    const runner = asRunnerFor(model, this.#runner);
    return {
      ...options,
      transformHeaders: (headers) => runner.emitBeforeProviderHeaders(headers),
      onPayload: async (built, asking) => {
        const payload = (await options.onPayload?.(built, asking)) ?? built;
        const restoreLimits = limitsOf(payload, isCapped);
        return restoreLimits(await runner.emitBeforeProviderRequest(payload));
      },
      onResponse: async (response, answering) => {
        await options.onResponse?.(response, answering);
        await runner.emit({ type: "after_provider_response", status: response.status, headers: response.headers });
      },
      onProviderStreamEvent: async (data, answering) => {
        await options.onProviderStreamEvent?.(data, answering);
        if (!runner.hasHandlers("provider_stream_event")) return;
        const { provider, api, id } = answering;
        await runner.emit({ type: "provider_stream_event", data, provider, api, model: id });
      },
    };
  }

  #follow(): void {
    const { ctx } = latestSession;
    if (!ctx || ctx === this.#ctx || isActive(this.#ctx)) return;
    this.#ctx = ctx;
    this.#runner = runnerOf(ctx);
  }
}
