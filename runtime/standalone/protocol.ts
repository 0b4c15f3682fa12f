// What a process with no pi in it and the user's pi, which it starts, tell each other over Node's IPC channel.
import type { AttemptCommand, AttemptEvent, AttemptSpec, CallIdentity } from "../agents/executor.ts";
import type { AgentHostLaunch } from "../agents/host-process.ts";
import type { PiFacts } from "../commands/environment.ts";
import type { Failure } from "../common/errors.ts";

/** The one command of that pi. */
export const SERVE_COMMAND = "workflow-serve";

export interface Greeting {
  facts: PiFacts;
  /** How to start further hosts. */
  launch: AgentHostLaunch;
  /** An extension has a provider or a hook, which only this pi can serve, and for as long as the run lasts. */
  isIndispensable: boolean;
  /** Why the pi-subagents host can take no agents, if so. */
  noSubagents: string | undefined;
}

/** Which of that pi's executors gets an attempt. */
export type Route = { type: "hosts"; agentsPerProcess: number } | { type: "subagents"; runId: string };

export type ToUsersPi =
  /** From now on it is an agent host like any other. */
  | { type: "host" }
  | { type: "warm"; route: Route }
  | { type: "start"; id: number; route: Route; spec: AttemptSpec; call: CallIdentity | undefined }
  | { type: "command"; id: number; command: AttemptCommand };

export type FromUsersPi =
  | ({ type: "greeting" } & Greeting)
  | { type: "refused"; failure: Failure }
  /** `hasLeftovers` comes with the last event. `cleared` follows when they are gone. */
  | { type: "event"; id: number; event: AttemptEvent; hasLeftovers?: boolean }
  | { type: "cleared"; id: number };

/** Under a key of their own, as the user's extensions and an agent host share the channel. */
export const wrap = <Message>(messages: Message[]) => ({ workflowPi: messages });
export const unwrap = <Message>(received: unknown): Message[] =>
  (received as { workflowPi?: Message[] } | null)?.workflowPi ?? [];
