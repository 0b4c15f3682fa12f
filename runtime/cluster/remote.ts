// A run's way to the cluster. Nothing else here is loaded by a launch, and this only if the setting is there.
import type { RunExecutor } from "../agents/executor.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Base } from "../workspace/base.ts";
import { removeFolder } from "../workspace/removal.ts";
import { Trees } from "../workspace/trees.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { ClusterExecutor } from "./executor.ts";
import type { Cluster } from "./server.ts";
import { describeSnapshot } from "./shared-snapshot.ts";

/** A run that only reads has no workspace. Its snapshot lies in its work folder. */
type Remote = (workspace: Workspace | undefined, folder: RunFolder) => RunExecutor;

/** Throws if the snapshot may not go to a cluster. It does not connect. */
export async function prepareRemote(cluster: Cluster, base: Base, agentDir: string): Promise<Remote> {
  const description = await describeSnapshot(base, agentDir);
  return (workspace, { workDir }) => {
    const trees = workspace?.trees ?? new Trees(workDir);
    const keep = workspace?.keep.bind(workspace);
    const executor = new ClusterExecutor(cluster, { description, trees, keep, baseTree: base.fact.tree });
    return {
      warm() {},
      start: (spec, onEvent) => executor.start(spec, onEvent),
      async close() {
        await executor.close();
        if (!workspace) await removeFolder(workDir);
      },
    };
  };
}
