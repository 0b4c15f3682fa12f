// Tells a model that thinks in silence from a request that has stalled.
import {
  type Api,
  type AssistantMessageEvent,
  clampThinkingLevel,
  type Model,
  type SimpleStreamOptions,
} from "@earendil-works/pi-ai";
import type { AttemptSpec } from "../executor.ts";

export type Patience = Pick<AttemptSpec, "pulseMs" | "stallMs">;

/** With the run's own wait on top that is twelve times `stallMinutes`: an hour by default. */
const STALLS_VOUCHED_FOR = 11;

/** Also true of a model that cannot turn its thinking off. */
export const mayThink = (model: Model<Api>, options: SimpleStreamOptions | undefined): boolean =>
  clampThinkingLevel(model, options?.reasoning ?? "off") !== "off";

/**
 * Vouches for a request that produces nothing, while its model may be thinking or the provider sends pings, but not for
 * ever. After that the run hears nothing, and gives the request up as it does any silent one.
 */
export class Silence {
  readonly #quietMs: number;
  readonly #onSignOfLife: () => void;
  readonly #heartbeat: NodeJS.Timeout | undefined;
  #lastProgress = performance.now();
  #isWriting = false;

  constructor(thinks: boolean, { pulseMs, stallMs }: Patience, onSignOfLife: () => void) {
    this.#quietMs = STALLS_VOUCHED_FOR * stallMs;
    this.#onSignOfLife = onSignOfLife;
    if (thinks) this.#heartbeat = setInterval(() => this.#isWriting || this.vouch(), pulseMs);
  }

  vouch(): void {
    if (performance.now() - this.#lastProgress < this.#quietMs) this.#onSignOfLife();
  }

  noteProgress({ type }: AssistantMessageEvent): void {
    this.#lastProgress = performance.now();
    // No model stops to think in the middle of a sentence or a tool call.
    this.#isWriting = type === "text_delta" || type === "toolcall_delta";
    this.#onSignOfLife();
  }

  end(): void {
    clearInterval(this.#heartbeat);
  }
}
