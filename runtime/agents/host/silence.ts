// Tells a model that thinks in silence from a request that has stalled.
import {
  type Api,
  type AssistantMessageEvent,
  clampThinkingLevel,
  type Model,
  type SimpleStreamOptions,
} from "@earendil-works/pi-ai";
import type { AttemptSpec, PermitCommand } from "../executor.ts";

export type SilenceLimits = Pick<AttemptSpec, "pulseMs" | "stallMs"> & Pick<PermitCommand, "maxSilenceMs">;

/** No request is silent for more than this many times `stallMinutes`, however long its run may take. */
const MAX_STALLS = 12;

/** Also true of a model that cannot turn its thinking off. */
export const mayThink = (model: Model<Api>, options: SimpleStreamOptions | undefined): boolean =>
  clampThinkingLevel(model, options?.reasoning ?? "off") !== "off";

/**
 * Vouches for a request that produces nothing, while its model may be thinking or the provider sends pings, but not for
 * ever. After that the run hears nothing, and gives the request up as it does any silent one.
 */
export class Silence {
  readonly #silenceLimits: SilenceLimits;
  readonly #onSignOfLife: () => void;
  readonly #heartbeat: NodeJS.Timeout | undefined;
  #lastProgress = performance.now();
  #isWriting = false;

  constructor(thinks: boolean, silenceLimits: SilenceLimits, onSignOfLife: () => void) {
    this.#silenceLimits = silenceLimits;
    this.#onSignOfLife = onSignOfLife;
    if (thinks) this.#heartbeat = setInterval(() => this.#isWriting || this.#vouch(1), silenceLimits.pulseMs);
  }

  notePing(): void {
    this.#vouch(2);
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

  /** The run's own wait, `stallMs`, comes on top. */
  #vouch(factor: number): void {
    const { stallMs, maxSilenceMs = Number.POSITIVE_INFINITY } = this.#silenceLimits;
    const limitMs = Math.max(factor * stallMs, Math.min(MAX_STALLS * stallMs, factor * maxSilenceMs));
    if (performance.now() - this.#lastProgress < limitMs - stallMs) this.#onSignOfLife();
  }
}
