// Agents as the agent host runs them, on pi's real sessions, tools and wires, but in the test's own process.
import { Lab } from "../../dev/lab/lab.ts";
import { type AgentExecutor, hasNoAgent } from "../../runtime/agents/executor.ts";
import { HostedAttempt } from "../../runtime/agents/host/attempt.ts";
import { RelayClient } from "../../runtime/agents/host/relay-client.ts";
import { createServices } from "../../runtime/agents/host/services.ts";
import { ownSessions } from "../../runtime/agents/host/session.ts";
import { CommandAttempt } from "../../runtime/agents/shell/command.ts";
import { localFactory } from "../../runtime/engine/executor-factory.ts";
import { TestEngine, testModel } from "./engine.ts";

const overIpc = (message) => JSON.parse(JSON.stringify(message));

/** A lab, and an engine whose agents ask the lab's model. */
export async function realAgents(t) {
  const lab = await Lab.open(t);
  const before = { ...process.env };
  Object.assign(process.env, { PI_CODING_AGENT_DIR: lab.agentDir, PI_OFFLINE: "1" });
  lab.onClose(() => {
    for (const name of Object.keys(process.env)) if (!(name in before)) delete process.env[name];
    Object.assign(process.env, before);
  });
  const services = await createServices(lab.project);
  const executor: AgentExecutor = {
    warm() {},
    start(spec, onEvent) {
      const source = ownSessions({ ...services, relay: new RelayClient(undefined, () => {}), providerConfigs: "" });
      const Attempt = hasNoAgent(spec) ? CommandAttempt : HostedAttempt;
      const attempt = new Attempt(overIpc(spec), source, (event) => setImmediate(onEvent, overIpc(event)));
      void attempt.run();
      return { send: (command) => void setImmediate(() => attempt.obey(command)) };
    },
  };
  const engine = new TestEngine(
    { after: (cleanUp) => lab.onClose(cleanUp) },
    { places: lab, models: [testModel("scripted/main")] },
  );
  Object.assign(engine, { executorFactory: localFactory(executor) });
  return { lab, engine };
}
