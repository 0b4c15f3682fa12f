// Turns a pi subprocess into an agent host: one SDK session for each attempt that the pool sends.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { batched, type FromHost, type ToHost } from "../host-protocol.ts";
import { HostedAttempt } from "./attempt.ts";
import { createServices, type Services } from "./services.ts";

const EXIT_GRACE_MS = 800;

function serve(services: Services): () => void {
  const attempts = new Map<number, HostedAttempt>();
  const send = batched<FromHost>((messages) => process.connected && process.send?.(messages, () => {}));

  function receive(message: ToHost): void {
    if (message.type === "api_key") {
      services.ready = services.models.setRuntimeApiKey(message.provider, message.key);
    } else if (message.type === "start") {
      const { id, spec } = message;
      const attempt = new HostedAttempt(spec, services, (event) => send({ ...event, id }));
      attempts.set(id, attempt);
      void attempt.run().finally(() => attempts.delete(id));
    } else {
      attempts.get(message.id)?.obey(message);
    }
  }

  process.on("message", (messages: ToHost[]) => {
    for (const message of messages) receive(message);
  });
  send({ type: "ready" });
  return () => {
    // Silence first: the pool must see a lost host, which it may retry, and not cancelled agents.
    if (process.connected) process.disconnect?.();
    for (const attempt of attempts.values()) attempt.obey({ type: "cancel" });
  };
}

export default function agentHost(pi: ExtensionAPI): void {
  let stopServing = () => {};
  // One agent's stray rejection must not end all the others. If it leaves that agent hanging, the run sees a stall.
  process.on("unhandledRejection", (reason) => console.error(reason));
  process.once("disconnect", () => {
    stopServing();
    setTimeout(() => process.exit(), EXIT_GRACE_MS).unref();
  });
  pi.on("session_shutdown", () => stopServing());
  pi.on("session_start", async (_event, ctx) => {
    try {
      stopServing = serve(await createServices(ctx));
    } catch (error) {
      console.error(error);
      process.exit(1);
    }
  });
}
