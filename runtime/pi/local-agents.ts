// Agents in pi subprocesses on this machine. It imports little, so that a host can boot while the rest is loaded.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { AgentExecutor } from "../agents/executor.ts";
import { AgentHostPool } from "../agents/pool.ts";
import { Scheduler } from "../engine/wait/scheduler.ts";
import { inspectSettings, type Settings } from "../library/settings.ts";
import { agentHostLaunchOf } from "./agent-host-launch.ts";
import { providersOf } from "./providers.ts";
import { placesOf } from "./startup.ts";
import { keptAcrossReloads } from "./workarounds.ts";

/** One of each for the process. The number changes with their interface: /reload may bring newer code to the old objects. */
export const shared = () =>
  keptAcrossReloads("shared.3", () => ({ scheduler: new Scheduler(), pool: new AgentHostPool() }));

export const localExecutorOf = (
  ctx: ExtensionContext,
  { agentsPerProcess }: Pick<Settings, "agentsPerProcess">,
): AgentExecutor => shared().pool.executor(agentHostLaunchOf(ctx, placesOf(ctx)), providersOf(ctx), agentsPerProcess);

/** For a launch that is likely to come. A host that gets no agent exits by itself. */
export function warmUp(ctx: ExtensionContext): void {
  const { settings, problems } = inspectSettings(placesOf(ctx));
  if (problems.length === 0 && settings.enabled && settings.executor !== "pi-subagents" && !settings.cluster)
    localExecutorOf(ctx, settings).warm();
}
