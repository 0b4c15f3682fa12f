import type { AgentExecutor } from "./executor.ts";
import { type HostLaunch, HostProcess } from "./host-process.ts";

const IDLE_MS = 5000;

/** The agent hosts of one pi process. They start on demand, fill up one by one, and exit when idle. */
export class HostPool {
  readonly #hosts = new Map<HostProcess, { launchKey: string; idleTimer: NodeJS.Timeout }>();

  executor(launch: HostLaunch, agentsPerProcess: number): AgentExecutor {
    const launchKey = JSON.stringify(launch);
    const hostWithRoom = () => {
      for (const [host, entry] of this.#hosts) {
        if (entry.launchKey === launchKey && host.isUsable && host.load < agentsPerProcess) return host;
      }
      return this.#spawn(launch, launchKey);
    };
    return {
      warm: () => void this.#hosts.get(hostWithRoom())?.idleTimer.refresh(),
      start: (spec, onEvent) => hostWithRoom().start(spec, onEvent),
    };
  }

  async stopIdle(): Promise<void> {
    await Promise.all([...this.#hosts.keys()].filter((host) => host.load === 0).map((host) => host.stop()));
  }

  #spawn(launch: HostLaunch, launchKey: string): HostProcess {
    const host = new HostProcess(launch, () => idleTimer.refresh());
    const idleTimer: NodeJS.Timeout = setTimeout(() => host.load === 0 && host.stop(), IDLE_MS).unref();
    this.#hosts.set(host, { launchKey, idleTimer });
    void host.exited.then(() => {
      clearTimeout(idleTimer);
      this.#hosts.delete(host);
    });
    return host;
  }
}
