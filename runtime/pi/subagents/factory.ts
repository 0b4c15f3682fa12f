// Agents through the pi-subagents host, in the user's own pi. The rest of this folder loads with the first such run.
import { basename } from "node:path";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import type { ExecutorFactory } from "../../engine/executor-factory.ts";
import type { Settings } from "../../library/settings.ts";
import { placesOf } from "../startup.ts";

const loadHost = lazy(() => import("./host.ts"));
const loadExecutor = lazy(() => import("./executor.ts"));

const refusal = (problem: string) =>
  new WorkflowError("policy_denied", `${problem} To use subprocesses, remove "executor" from workflows.json.`);

export function subagentsFactory(ctx: ExtensionContext, { cluster }: Pick<Settings, "cluster">): ExecutorFactory {
  const { agentDir, isTrusted } = placesOf(ctx);
  return {
    name: "the pi-subagents host",
    capabilities: {
      caps: true,
      guard: true,
      steering: true,
      // The host makes each session, and makes it empty.
      storedTurns: false,
      // A tool that is stuck in the user's pi cannot be ended, and might write on after its call.
      workspaces: false,
      inPlace: false,
      borrowedTools: false,
      skillFiles: true,
      // Nobody would see the host of a detached run's pi.
      detaching: false,
    },
    refusal,
    async checkReady() {
      if (cluster) throw refusal('The settings have both "cluster" and "executor": "pi-subagents".');
      const found = (await loadHost()).findHost();
      if (typeof found === "string") throw refusal(found);
      if (!isTrusted) throw refusal("The pi-subagents host would load the extensions of this untrusted project.");
    },
    warm() {},
    async prepare() {
      const { SubagentsExecutor } = await loadExecutor();
      return (_workspace, folder) => new SubagentsExecutor(basename(folder.dir), agentDir);
    },
  };
}
