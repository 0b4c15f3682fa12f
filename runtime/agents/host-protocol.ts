// What the pool and an agent host say to each other over Node's IPC channel.
import type { AttemptCommand, AttemptEvent, AttemptSpec } from "./executor.ts";

/** Set in a host's environment, where this package must not offer workflows again. */
export const HOST_MARK = "PI_WORKFLOW_AGENT_HOST";

export type ToHost =
  /** pi's --api-key, which must not appear on a command line. */
  | { type: "api_key"; provider: string; key: string }
  | { type: "start"; id: number; spec: AttemptSpec }
  | (AttemptCommand & { id: number });

export type FromHost = { type: "ready" } | (AttemptEvent & { id: number });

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
