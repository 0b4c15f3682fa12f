// Where the agents of a run with no pi around it work.

import { basename } from "node:path";
import type { AgentExecutor } from "../agents/executor.ts";
import { AgentHostPool } from "../agents/pool.ts";
import type { Providers } from "../agents/relay.ts";
import { environmentFrom, type PiFacts } from "../commands/environment.ts";
import { WorkflowError } from "../common/errors.ts";
import type { Environment } from "../engine/environment.ts";
import { localFactory } from "../engine/executor-factory.ts";
import type { CarriedEnvironment } from "../engine/launch/detach.ts";
import { subagentsFactory } from "../engine/subagents-factory.ts";
import { Scheduler } from "../engine/wait/scheduler.ts";
import type { Places } from "../library/places.ts";
import type { Settings } from "../library/settings.ts";
import { forwardingTo } from "./forwarded.ts";
import type { Greeting } from "./protocol.ts";
import { NO_PI, type UsersPi } from "./users-pi.ts";

/** One for the process, so that a program's runs share the slots and what is known of a provider's limits. */
const scheduler = new Scheduler();

const NO_RELAY: Providers = {
  relayedModel: () => undefined,
  sender: () => {
    throw new Error("No request is relayed.");
  },
};

export interface Agents {
  environment(isAttended: boolean, carried?: CarriedEnvironment): Environment;
  localExecutor(settings: Settings): AgentExecutor;
  close(): Promise<void>;
}

/** A check or a dry run needs none, so that a workflow can be tested where only this package is installed. */
export function withNoPi(places: Places): Agents {
  const refuse = () => {
    throw new WorkflowError("not_found", NO_PI);
  };
  const { project: cwd, agentDir } = places;
  const launch = { cwd, agentDir, piArguments: undefined, apiKey: undefined, configStamp: "" };
  const localExecutor = () => new AgentHostPool().executor(launch, NO_RELAY, 1);
  const factoryFor = () => ({ ...localFactory(localExecutor()), checkReady: async () => refuse() });
  const nothing = { available: [], scoped: [], keyless: [], installedTools: [], contextFiles: [], warnings: [] };
  const facts: PiFacts = { ...nothing, skills: [], places, sessionId: "none", model: undefined, thinking: "off" };
  return {
    environment: (isAttended) => environmentFrom(facts, { isAttended, scheduler, factoryFor, localExecutor }),
    localExecutor: refuse,
    async close() {},
  };
}

/** What one pi offers the runs of one project. */
export class ProjectAgents implements Agents {
  readonly #pool = new AgentHostPool();
  readonly #greeting: Greeting;
  readonly #forwarded: ReturnType<typeof forwardingTo>;
  /** Until it has become a host. */
  #spare: UsersPi | undefined;

  constructor(pi: UsersPi, greeting: Greeting, startAnother: () => UsersPi) {
    this.#spare = pi;
    this.#greeting = greeting;
    this.#forwarded = forwardingTo(pi, startAnother);
  }

  /** Where no extension is needed, the pi that has started becomes the first agent host, and is not started twice. */
  localExecutor({ agentsPerProcess, executor }: Settings): AgentExecutor {
    const { launch, isIndispensable } = this.#greeting;
    if (isIndispensable) return this.#forwarded({ type: "hosts", agentsPerProcess });
    if (this.#spare && executor !== "pi-subagents") {
      this.#pool.adopt(launch, this.#spare.process);
      this.#spare.send({ type: "host" });
      this.#spare = undefined;
    }
    return this.#pool.executor(launch, NO_RELAY, agentsPerProcess);
  }

  environment(isAttended: boolean, carried?: CarriedEnvironment): Environment {
    const { facts, noSubagents } = this.#greeting;
    const localExecutor = (settings: Settings) => this.localExecutor(settings);
    const factoryFor = (settings: Settings) =>
      settings.executor === "pi-subagents"
        ? subagentsFactory(settings, {
            whyNot: () => noSubagents,
            prepare:
              async () =>
              (_workspace, { dir }) => ({
                ...this.#forwarded({ type: "subagents", runId: basename(dir) }),
                async close() {},
              }),
          })
        : localFactory(localExecutor(settings));
    return environmentFrom(facts, { isAttended, scheduler, factoryFor, localExecutor }, carried);
  }

  close(): Promise<void> {
    return this.#pool.stopIdle();
  }
}
