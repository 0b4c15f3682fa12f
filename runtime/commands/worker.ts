import { loadCeiling } from "../../policy/ceiling.ts";
import { WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import { userSettingsPath } from "../library/places.ts";
import { clusterOf } from "../library/settings.ts";
import type { Command } from "./command.ts";
import { launchOptionsOf } from "./flags.ts";
import { environmentOf } from "./session.ts";

const loadWorker = lazy(() => import("../cluster/worker.ts"));

export const worker: Command = {
  name: "worker",
  summary: "Run agents for the runs of other machines, until SIGTERM",
  operands: [],
  flags: { concurrency: "<n>" },
  async run({ flags }, session) {
    const { io, places, serve } = session;
    const { caps } = launchOptionsOf(flags);
    if (!serve) throw new WorkflowError("usage", "A worker needs a process of its own: pi-workflow worker.");
    const { settings, warnings, agentDir, installedTools } = await environmentOf(session);
    if (!settings.enabled)
      throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
    for (const warning of warnings) io.warn(warning);
    const cluster = clusterOf(settings);
    if (!cluster) {
      const example = '{"cluster": {"url": "redis://host:6379"}}';
      throw new WorkflowError("cluster", `A worker needs ${example} in ${userSettingsPath(places)}.`);
    }

    const { ClusterWorker } = await loadWorker();
    const clusterWorker = new ClusterWorker({
      cluster,
      agentDir,
      installedTools,
      executor: await session.localAgents(settings),
      home: places.project,
      log: io.log,
      concurrency: caps.concurrency ?? settings.maxConcurrent,
      ceiling: () => loadCeiling({ ...places, isWorker: true }),
    });
    await serve((stopped) => clusterWorker.serve(stopped));
    return undefined;
  },
};
