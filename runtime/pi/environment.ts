import { isAbsolute } from "node:path";
import { type ExtensionAPI, loadProjectContextFiles, type ToolInfo } from "@earendil-works/pi-coding-agent";
import { loadCeiling } from "../../policy/ceiling.ts";
import { isOwnTool } from "../../policy/tools.ts";
import { AgentTypes } from "../agents/agent-types.ts";
import { ModelCatalog, modelName } from "../agents/models.ts";
import { HostPool } from "../agents/pool.ts";
import type { Environment } from "../engine/environment.ts";
import { Scheduler } from "../engine/traffic/scheduler.ts";
import { Library } from "../library/discovery.ts";
import { agentTypeFolders, placesAt, userSettingsPath } from "../library/places.ts";
import { loadSettings } from "../library/settings.ts";
import { commandLine, hostLaunchOf } from "./host-launch.ts";
import type { Binding } from "./output.ts";
import { placesOf } from "./startup.ts";

// The number changes with their interface: /reload may bring newer code to a pi that has the old objects.
const SHARED = Symbol.for("pi-workflow-runtime.shared.2");
const globals = globalThis as { [SHARED]?: { scheduler: Scheduler; pool: HostPool } };

/** One of each for the process, however many sessions and reloads it sees. */
export function shared() {
  globals[SHARED] ??= { scheduler: new Scheduler(), pool: new HostPool() };
  return globals[SHARED];
}

/** Not those that could launch a workflow or call other tools, nor an extension's own version of one that we guard. */
function installedToolsOf(pi: ExtensionAPI): Map<string, string> {
  const isBorrowable = ({ name, sourceInfo }: ToolInfo) =>
    name.startsWith("mcp__") ||
    (isAbsolute(sourceInfo.path) && !name.startsWith("workflow_") && (!isOwnTool(name) || name === "fetch_content"));
  return new Map(
    pi
      .getAllTools()
      .filter(isBorrowable)
      .map(({ name, sourceInfo }) => [name, sourceInfo.path]),
  );
}

/** `project` is for a run in another folder than pi's own. */
export function environmentOf({ pi, ctx }: Binding, project = ctx.cwd): Environment {
  const here = placesOf(ctx);
  const places = placesAt(project, here);
  const { settings, warnings } = loadSettings(places);
  const available = ctx.modelRegistry.getAvailable();
  const scoped = ctx.scopedModels.length > 0 ? ctx.scopedModels.map(({ model }) => model) : available;
  const catalogOf = (models: typeof available) =>
    new ModelCatalog(models, settings.modelAliases, userSettingsPath(places), ctx.model?.provider);
  const { scheduler, pool } = shared();
  const ceiling = loadCeiling(places);
  warnings.push(...ceiling.problems);
  return {
    ...{ project, agentDir: places.agentDir, settings, warnings, scheduler, ceiling },
    isAttended: ctx.hasUI,
    sessionId: ctx.sessionManager.getSessionId(),
    model: ctx.model && modelName(ctx.model),
    thinking: pi.getThinkingLevel(),
    models: catalogOf(scoped),
    allModels: catalogOf(available),
    installedTools: installedToolsOf(pi),
    agentTypes: new AgentTypes(agentTypeFolders(places)),
    contextFiles: commandLine().noContextFiles
      ? []
      : loadProjectContextFiles({ cwd: project, agentDir: places.agentDir }),
    library: new Library(places),
    executor: pool.executor(hostLaunchOf(ctx, here), settings.agentsPerProcess),
  };
}
