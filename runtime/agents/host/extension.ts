// Turns a pi subprocess into an agent host: one SDK session for each attempt that the pool sends.

import { type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";
import { credentialsSaved } from "../credentials.ts";
import { hasNoAgent } from "../executor.ts";
import { batched, type FromAgentHost, type ToAgentHost } from "../host-protocol.ts";
import { CommandAttempt } from "../shell/command.ts";
import { HostedAttempt } from "./attempt.ts";
import { onEarlySigterm } from "./pi-workarounds.ts";
import { RelayClient } from "./relay-client.ts";
import { RepeatAttempt } from "./repeat.ts";
import { createServices, type SharedServices } from "./services.ts";
import { ownSessions } from "./session.ts";

const EXIT_GRACE_MS = 800;

function serve(services: SharedServices): () => void {
  const attempts = new Map<number, { attempt: HostedAttempt | CommandAttempt | RepeatAttempt; relay: RelayClient }>();
  const send = batched<FromAgentHost>((messages) => process.connected && process.send?.(messages, () => {}));

  function start({ id, spec, relayedModel }: Extract<ToAgentHost, { type: "start" }>): void {
    const relay = new RelayClient(relayedModel, (command) => send({ type: "relay", id, command }));
    const Attempt = spec.repeat ? RepeatAttempt : hasNoAgent(spec) ? CommandAttempt : HostedAttempt;
    const source = ownSessions({ ...services, relay });
    const attempt = new Attempt(spec, source, (event) => send({ ...event, id }));
    attempts.set(id, { attempt, relay });
    void attempt.run().finally(() => attempts.delete(id));
  }

  function receive(message: ToAgentHost): void {
    if (message.type === "api_key") {
      services.ready = services.models.setRuntimeApiKey(message.provider, message.key);
    } else if (message.type === "start") {
      start(message);
    } else {
      const hosted = attempts.get(message.id);
      if (!hosted) return;
      if (message.type === "use_relay") hosted.relay.model = message.model;
      else if (message.type === "relay") hosted.relay.receive(message.event);
      else hosted.attempt.obey(message);
    }
  }

  process.on("message", (messages) => {
    if (Array.isArray(messages)) for (const message of messages) receive(message);
  });
  send({ type: "ready" });
  return () => {
    // Silence first: the pool must see a lost host, which it may retry, and not cancelled agents.
    if (process.connected) process.disconnect?.();
    for (const { attempt } of attempts.values()) attempt.obey({ type: "cancel" });
  };
}

/** For while pi loads its extensions. Gives the function that begins the service. */
export function prepareToHost(pi: ExtensionAPI): (cwd: string) => Promise<void> {
  let stopServing = () => {};
  const exit = (code?: number) => credentialsSaved(getAgentDir()).then(() => process.exit(code));
  const leave = () => {
    stopServing();
    setTimeout(exit, EXIT_GRACE_MS).unref();
  };
  // One agent's stray rejection must not end all the others. If it leaves that agent hanging, the run sees a stall.
  process.on("unhandledRejection", (reason) => console.error(reason));
  process.once("disconnect", leave);
  onEarlySigterm(leave);
  pi.on("session_shutdown", () => {
    stopServing();
    return credentialsSaved(getAgentDir());
  });
  return async (cwd) => {
    try {
      stopServing = serve(await createServices(cwd));
    } catch (error) {
      console.error(error);
      await exit(1);
    }
  };
}

export default function agentHost(pi: ExtensionAPI): void {
  const host = prepareToHost(pi);
  pi.on("session_start", (_event, ctx) => host(ctx.cwd));
}
