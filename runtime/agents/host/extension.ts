// Turns a pi subprocess into an agent host: one SDK session for each attempt that the pool sends.

import { type ExtensionAPI, getAgentDir } from "@earendil-works/pi-coding-agent";
import { credentialsSaved } from "../credentials.ts";
import { batched, type FromAgentHost } from "../host-protocol.ts";
import { hostAttempts } from "./attempts.ts";
import { onEarlySigterm } from "./pi-workarounds.ts";
import { createServices, type SharedServices } from "./services.ts";

const EXIT_GRACE_MS = 800;

function serve(services: SharedServices): () => void {
  const send = batched<FromAgentHost>((messages) => process.connected && process.send?.(messages, () => {}));
  const { receive, cancelAll } = hostAttempts(services, send);
  process.on("message", (messages) => {
    if (Array.isArray(messages)) for (const message of messages) receive(message);
  });
  send({ type: "ready" });
  return () => {
    // Silence first: the pool must see a lost host, which it may retry, and not cancelled agents.
    if (process.connected) process.disconnect?.();
    cancelAll();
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
