import { isOwnTool } from "../../policy/tools.ts";
import { messageOf } from "../common/errors.ts";
import { type AgentExecutor, type Attempt, type AttemptEvent, type AttemptSpec, hasNoAgent } from "./executor.ts";
import { type AgentHostLaunch, AgentHostProcess, writesInPlace } from "./host-process.ts";
import type { PiProcess } from "./pi-process.ts";
import type { Providers } from "./relay.ts";
import { startCommand } from "./shell/command.ts";

const IDLE_MS = 5000;

/** If such an agent's tool gets stuck, its host is stopped at once, so it shares that with nobody. */
const needsOwnAgentHost = (spec: AttemptSpec) => writesInPlace(spec) && !spec.tools.every(isOwnTool);

const NO_COMMAND =
  "Agents run in a pi subprocess, and this program has pi built in without its command. " +
  "Install @earendil-works/pi-coding-agent, and set PI_PACKAGE_DIR to its folder.";

const keyOf = (launch: AgentHostLaunch, isAlone: boolean) => JSON.stringify([launch, isAlone]);

function refuse(message: string, onEvent: (event: AttemptEvent) => void): Attempt {
  queueMicrotask(() => onEvent({ type: "ended", failure: { kind: "host_lost", message } }));
  return { send: () => {} };
}

/** The agent hosts of one process. They start on demand, fill up one by one, and exit when idle. */
export class AgentHostPool {
  readonly #hosts = new Map<
    AgentHostProcess,
    { launchKey: string; idleTimer: NodeJS.Timeout; sandboxHosts?: string | undefined }
  >();

  executor(launch: AgentHostLaunch, providers: Providers, agentsPerProcess: number): AgentExecutor {
    const keys = [keyOf(launch, false), keyOf(launch, true)] as const;
    // A host has one network filter for its OS sandbox. The first sandboxed agent sets it.
    const hostWithRoom = (sandboxHosts?: string, isAlone = false): AgentHostProcess | { whyNone: string } => {
      const launchKey = keys[isAlone ? 1 : 0];
      for (const [host, entry] of this.#hosts) {
        const suits =
          entry.launchKey === launchKey &&
          (sandboxHosts === undefined || (entry.sandboxHosts ?? sandboxHosts) === sandboxHosts);
        if (!suits || !host.isUsable || host.load >= (isAlone ? 1 : agentsPerProcess)) continue;
        entry.sandboxHosts ??= sandboxHosts;
        entry.idleTimer.refresh();
        return host;
      }
      try {
        return this.#add(launch, launchKey, sandboxHosts);
      } catch (error) {
        // Node throws some failures of a spawn, such as a lack of memory, where it reports others as an event.
        return { whyNone: `The agent host did not start (${messageOf(error)}).` };
      }
    };
    return {
      warm: () => void (launch.piArguments && hostWithRoom()),
      start: (spec, onEvent) => {
        const sandboxHosts = spec.shell?.isSandboxed ? (spec.hosts ?? []).join() : undefined;
        if (hasNoAgent(spec) && !sandboxHosts) return startCommand(spec, launch, onEvent);
        if (!launch.piArguments) return refuse(NO_COMMAND, onEvent);
        const host = hostWithRoom(sandboxHosts, needsOwnAgentHost(spec));
        return "whyNone" in host ? refuse(host.whyNone, onEvent) : host.start(spec, providers, onEvent);
      },
    };
  }

  /** Takes a pi that is running already as the first host of this launch. */
  adopt(launch: AgentHostLaunch, started: PiProcess): void {
    this.#add(launch, keyOf(launch, false), undefined, started);
  }

  async stopIdle(): Promise<void> {
    await Promise.all([...this.#hosts.keys()].filter((host) => host.load === 0).map((host) => host.stop()));
  }

  #add(launch: AgentHostLaunch, launchKey: string, sandboxHosts?: string, started?: PiProcess): AgentHostProcess {
    const host = new AgentHostProcess(launch, () => idleTimer.refresh(), started);
    const idleTimer: NodeJS.Timeout = setTimeout(() => host.load === 0 && host.stop(), IDLE_MS).unref();
    this.#hosts.set(host, { launchKey, idleTimer, sandboxHosts });
    void host.exited.then(() => {
      clearTimeout(idleTimer);
      this.#hosts.delete(host);
    });
    return host;
  }
}
