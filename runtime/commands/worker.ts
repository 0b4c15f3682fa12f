import { loadCeiling } from "../../policy/ceiling.ts";
import { WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import { userSettingsPath } from "../library/places.ts";
import { clusterOf } from "../library/settings.ts";
import { localExecutorOf } from "../pi/local-agents.ts";
import { isEnabled, placesOf } from "../pi/startup.ts";
import { exitWith } from "../pi/workarounds.ts";
import type { Command } from "./command.ts";
import { environmentOf } from "./environment.ts";
import { launchOptionsOf } from "./flags.ts";

const loadWorker = lazy(() => import("../cluster/worker.ts"));

export const worker: Command = {
  name: "worker",
  summary: "Run agents for the runs of other machines, until SIGTERM",
  operands: [],
  flags: { concurrency: "<n>" },
  async run({ flags }, session) {
    const { ctx, io, tracker } = session;
    const { caps } = launchOptionsOf(flags);
    if (ctx.hasUI) throw new WorkflowError("usage", "A worker needs a pi of its own: pi -p '/workflow worker'.");
    if (!isEnabled(ctx))
      throw new WorkflowError("policy_denied", 'Workflows are off: workflows.json has "enabled": false.');
    const places = placesOf(ctx);
    const { settings, warnings, agentDir, installedTools } = environmentOf(session);
    for (const warning of warnings) io.warn(warning);
    const cluster = clusterOf(settings);
    if (!cluster) {
      const example = '{"cluster": {"url": "redis://host:6379"}}';
      throw new WorkflowError("cluster", `A worker needs ${example} in ${userSettingsPath(places)}.`);
    }

    const { ClusterWorker } = await loadWorker();
    const { promise: stopped, resolve: stop } = Promise.withResolvers<void>();
    const served = new ClusterWorker({
      cluster,
      agentDir,
      installedTools,
      executor: localExecutorOf(ctx, settings),
      home: ctx.cwd,
      log: io.log,
      concurrency: caps.concurrency ?? settings.maxConcurrent,
      ceiling: () => loadCeiling({ ...places, isWorker: true }),
    }).serve(stopped);
    // pi answers SIGTERM by ending the session, and exits when that is done. A second signal ends it at once.
    tracker.beforeShutDown(async () => {
      stop();
      await served.catch(() => {});
    });
    process.once("SIGINT", () => stop());
    await served;
    // Service managers take the code for SIGTERM, 143, for a failure.
    exitWith(0);
  },
};
