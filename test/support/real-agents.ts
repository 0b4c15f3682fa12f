// Agents as the agent host runs them, on pi's real sessions, tools and wires, but in the test's own process.
import { Lab } from "../../dev/lab/lab.ts";
import { PRICES } from "../../dev/scripted-model/server.ts";
import type { AgentExecutor } from "../../runtime/agents/executor.ts";
import { hostAttempts } from "../../runtime/agents/host/attempts.ts";
import { createServices } from "../../runtime/agents/host/services.ts";
import { localFactory } from "../../runtime/engine/executor-factory.ts";
import { TestEngine, testModel } from "./engine.ts";

let lastId = 0;

const overIpc = (message) => JSON.parse(JSON.stringify(message));

function setEnvironment(env: object): void {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(env)) if (value !== undefined) process.env[name] = value;
}

/** Until the lab closes, this process has the environment and the arguments of one that the lab has started. */
export function enterLab(lab: Lab, args = process.argv.slice(1)): void {
  const [env, argv] = [{ ...process.env }, process.argv];
  setEnvironment({ ...lab.env, LAB_NODE_OPTIONS: env.LAB_NODE_OPTIONS });
  process.argv = [process.execPath, ...args];
  lab.onClose(() => {
    setEnvironment(env);
    process.argv = argv;
  });
}

export function agentsIn(cwd: string): AgentExecutor {
  const listeners = new Map();
  let host: Promise<ReturnType<typeof hostAttempts>> | undefined;
  function hear({ id, ...event }) {
    listeners.get(id)?.(event);
    if (event.type === "ended") listeners.delete(id);
  }
  function send(message) {
    const sent = overIpc(message);
    host ??= createServices(cwd).then((made) => hostAttempts(made, (event) => setImmediate(hear, overIpc(event))));
    void host.then(({ receive }) => setImmediate(receive, sent));
  }
  return {
    warm() {},
    start(spec, onEvent) {
      const id = ++lastId;
      listeners.set(id, onEvent);
      send({ type: "start", id, spec });
      return { send: (command) => send({ ...command, id }) };
    },
  };
}

/** A lab, and an engine whose agents ask the lab's model. */
export async function realAgents(t) {
  const lab = await Lab.open(t);
  enterLab(lab);
  const engine = new TestEngine(
    { after: (cleanUp) => lab.onClose(cleanUp) },
    { places: lab, models: [testModel("scripted/main", { cost: PRICES })] },
  );
  Object.assign(engine, { executorFactory: localFactory(agentsIn(lab.project)) });
  return { lab, engine };
}
