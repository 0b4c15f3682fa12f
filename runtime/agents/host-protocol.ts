// What the pool and an agent host say to each other over Node's IPC channel.
import type { Api, Model } from "@earendil-works/pi-ai";
import type { AttemptCommand, AttemptEvent, AttemptSpec } from "./executor.ts";
import type { ExchangeOptions, exchange, Request } from "./host/exchange.ts";

/** Set in a host's environment, where this package must not offer workflows again. */
export const AGENT_HOST_MARK = "PI_WORKFLOW_AGENT_HOST";

/** From a host, about an exchange that the user's pi has with the provider in its place. */
export type RelayCommand =
  { type: "send"; request: Request; options: Omit<ExchangeOptions, "signal" | Progress> } | { type: "abort" };

export type Progress = "onSignOfLife" | "onContent";
export type RelayEvent =
  | { type: Progress }
  | { type: "failed"; message: string }
  | { type: "exchanged"; result: Awaited<ReturnType<typeof exchange>> };

export type ToAgentHost =
  /** pi's --api-key, which must not appear on a command line. */
  | { type: "api_key"; provider: string; key: string }
  | { type: "start"; id: number; spec: AttemptSpec; relayedModel: Model<Api> | undefined }
  /** The attempt's requests go through the user's pi from now on. */
  | { type: "use_relay"; id: number; model: Model<Api> }
  | { type: "relay"; id: number; event: RelayEvent }
  | (AttemptCommand & { id: number });

export type FromAgentHost =
  { type: "ready" } | { type: "relay"; id: number; command: RelayCommand } | (AttemptEvent & { id: number });

/** Collects the messages of one turn of the event loop into one write. */
export function batched<Message>(write: (messages: Message[]) => void): (message: Message) => void {
  let pending: Message[] = [];
  return (message) => {
    if (pending.push(message) > 1) return;
    setImmediate(() => {
      const messages = pending;
      pending = [];
      write(messages);
    });
  };
}
