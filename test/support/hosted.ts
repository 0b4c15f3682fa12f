// Runs one attempt in this process, on pi's real session and wires. Only the model is scripted, and no pi is started.
import { after, beforeEach } from "node:test";
import { Lab } from "../../dev/lab/lab.ts";
import type { AttemptSpec } from "../../runtime/agents/executor.ts";
import { HostedAttempt } from "../../runtime/agents/host/attempt.ts";
import { RelayClient } from "../../runtime/agents/host/relay-client.ts";
import { createServices } from "../../runtime/agents/host/services.ts";
import { ownSessions } from "../../runtime/agents/host/session.ts";
import { enterLab } from "./real-agents.ts";

export async function hostedAgents(options: Parameters<typeof Lab.open>[1] = {}) {
  const lab = await Lab.open({ after }, options);
  enterLab(lab);
  const services = await createServices(lab.project);
  beforeEach(() => lab.model.reset());

  /** Gives its end, its events and its stored lines. `onEvent` may give true to cancel it. */
  async function attempt(
    { model = "scripted/main", ...given }: Partial<Omit<AttemptSpec, "model">> & { model?: string },
    onEvent: (event: any, attempt: HostedAttempt) => unknown = () => {},
  ) {
    const [provider, id] = model.split("/") as [string, string];
    const spec: AttemptSpec = {
      ...{ prompt: "Work.", systemPrompt: "You work.", contextFiles: [], model: { provider, id }, thinking: "off" },
      ...{ tools: ["read"], borrowed: {}, root: lab.project, cwd: ".", stopsLoops: true },
      ...{ pulseMs: 1000, stallMs: 60_000 },
      ...given,
    };
    const events: any[] = [];
    const source = ownSessions({ ...services, relay: new RelayClient(undefined, () => {}) });
    const hosted = new HostedAttempt(spec, source, (event) => {
      events.push(JSON.parse(JSON.stringify(event)));
      const hasFault = event.type === "reply" && event.fault;
      if (onEvent(event, hosted) === true || hasFault) hosted.obey({ type: "cancel" });
      else if (event.type === "request") hosted.obey({ type: "permit", maxOutput: null });
    });
    await hosted.run();
    const lines = events.flatMap(({ message }) => (message?.mark ? [message] : []));
    return { ...events.at(-1), events, lines: [...(spec.earlier?.lines ?? []), ...lines] };
  }
  return { lab, attempt };
}
