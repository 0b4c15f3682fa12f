import type { AgentExecutor } from "./executor.ts";
import { type HostLaunch, HostProcess } from "./host-process.ts";

const IDLE_MS = 5000;

/** The agent hosts of one pi process. They start on demand, fill up one by one, and exit when idle. */
export class HostPool {
  readonly #hosts = new Map<
    HostProcess,
    { launchKey: string; idleTimer: NodeJS.Timeout; sandboxHosts?: string | undefined }
  >();

  executor(launch: HostLaunch, agentsPerProcess: number): AgentExecutor {
    const launchKey = JSON.stringify(launch);
    // A host has one network filter for its OS sandbox. The first sandboxed agent sets it.
    const hostWithRoom = (sandboxHosts?: string): HostProcess => {
      for (const [host, entry] of this.#hosts) {
        const suits =
          entry.launchKey === launchKey &&
          (sandboxHosts === undefined || (entry.sandboxHosts ?? sandboxHosts) === sandboxHosts);
        if (!suits || !host.isUsable || host.load >= agentsPerProcess) continue;
        entry.sandboxHosts ??= sandboxHosts;
        entry.idleTimer.refresh();
        return host;
      }
      return this.#spawn(launch, launchKey, sandboxHosts);
    };
    return {
      warm: () => void hostWithRoom(),
      start: (spec, onEvent) =>
        hostWithRoom(spec.shell?.isSandboxed ? (spec.hosts ?? []).join() : undefined).start(spec, onEvent),
    };
  }

  async stopIdle(): Promise<void> {
    await Promise.all([...this.#hosts.keys()].filter((host) => host.load === 0).map((host) => host.stop()));
  }

  #spawn(launch: HostLaunch, launchKey: string, sandboxHosts: string | undefined): HostProcess {
    const host = new HostProcess(launch, () => idleTimer.refresh());
    const idleTimer: NodeJS.Timeout = setTimeout(() => host.load === 0 && host.stop(), IDLE_MS).unref();
    this.#hosts.set(host, { launchKey, idleTimer, sandboxHosts });
    void host.exited.then(() => {
      clearTimeout(idleTimer);
      this.#hosts.delete(host);
    });
    return host;
  }
}
