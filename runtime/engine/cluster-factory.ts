import type { Cluster } from "../cluster/server.ts";
import { WorkflowError } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import type { ExecutorFactory } from "./executor-factory.ts";

const loadRemote = lazy(() => import("../cluster/remote.ts"));

export function clusterFactory(cluster: Cluster, agentDir: string): ExecutorFactory {
  return {
    name: "a cluster",
    capabilities: {
      caps: true,
      guard: true,
      steering: true,
      storedTurns: true,
      workspaces: true,
      // Its workers have copies.
      inPlace: false,
      skillFiles: false,
      borrowedTools: true,
      detaching: true,
      economy: true,
    },
    remote: { address: cluster.address, queue: cluster.queue },
    refusal: (problem) =>
      new WorkflowError("cluster", `${problem} To run on this machine, remove "cluster" from workflows.json.`),
    warm() {},
    async prepare(base) {
      if (!base) throw new Error("A run on a cluster has no snapshot.");
      return (await loadRemote()).prepareRemote(cluster, base, agentDir);
    },
  };
}
