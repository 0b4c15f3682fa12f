import { isAbsolute } from "node:path";
import {
  type ExtensionAPI,
  type ExtensionContext,
  loadProjectContextFiles,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import { loadCeiling } from "../../policy/ceiling.ts";
import { isOwnTool } from "../../policy/tools.ts";
import { AgentTypes } from "../agents/agent-types.ts";
import { ModelCatalog, modelName } from "../agents/models.ts";
import { clusterFactory } from "../engine/cluster-factory.ts";
import type { Environment } from "../engine/environment.ts";
import { type ExecutorFactory, localFactory } from "../engine/executor-factory.ts";
import { type CarriedEnvironment, ceilingOf } from "../engine/launch/handover.ts";
import { contextFilesBelow } from "../library/context-files.ts";
import { Library } from "../library/discovery.ts";
import { sourcesOf } from "../library/packages.ts";
import { placesAt, userSettingsPath } from "../library/places.ts";
import { clusterOf, loadSettings, type Settings } from "../library/settings.ts";
import type { Binding } from "../pi/binding.ts";
import { markFree } from "../pi/free-models.ts";
import { localExecutorOf, shared } from "../pi/local-agents.ts";
import { placesOf } from "../pi/startup.ts";
import { subagentsFactory } from "../pi/subagents/factory.ts";
import { availableModels, commandLine, markCapless, runnerOf } from "../pi/workarounds.ts";

function executorFactoryOf(ctx: ExtensionContext, settings: Settings, agentDir: string): ExecutorFactory {
  if (settings.executor === "pi-subagents") return subagentsFactory(ctx, settings);
  const cluster = clusterOf(settings);
  return cluster ? clusterFactory(cluster, agentDir) : localFactory(localExecutorOf(ctx, settings));
}

/** Not those that could launch a workflow or call other tools, nor an extension's own version of one that we guard. */
function installedToolsOf(pi: ExtensionAPI): Map<string, string> {
  const isBorrowable = ({ name, sourceInfo }: ToolInfo) =>
    (name.startsWith("mcp__") && !/__workflow_(run|status)$/.test(name)) ||
    (isAbsolute(sourceInfo.path) && !name.startsWith("workflow_") && (!isOwnTool(name) || name === "fetch_content"));
  return new Map(
    pi
      .getAllTools()
      .filter(isBorrowable)
      .map(({ name, sourceInfo }) => [name, sourceInfo.path]),
  );
}

/** `project` is for a run in another folder than pi's own. `carried` is for one that another pi has approved. */
export function environmentOf({ pi, ctx, io }: Binding, project = ctx.cwd, carried?: CarriedEnvironment): Environment {
  const places = placesAt(project, placesOf(ctx));
  const { settings, warnings } = carried ? { settings: carried.settings, warnings: [] } : loadSettings(places);
  const available = availableModels(ctx);
  const own = ctx.scopedModels.length > 0 ? ctx.scopedModels.map(({ model }) => model) : available;
  const scoped = carried ? available.filter((model) => carried.models.includes(modelName(model))) : own;
  const current = carried ? carried.model : ctx.model && modelName(ctx.model);
  const catalogOf = (models: typeof available) =>
    new ModelCatalog(
      markFree(models, places.agentDir).map((model) => markCapless(model, ctx)),
      settings.modelAliases,
      userSettingsPath(places),
      current?.split("/")[0],
    );
  const ceiling = carried ? ceilingOf(carried.ceiling) : loadCeiling(places);
  warnings.push(...ceiling.problems);
  if (!runnerOf(ctx))
    warnings.push("Agents' requests skip your extensions' provider hooks: this session is of another copy of pi.");
  const usesContextFiles = carried?.usesContextFiles ?? !commandLine().noContextFiles;
  return {
    project,
    agentDir: places.agentDir,
    settings,
    warnings,
    scheduler: shared().scheduler,
    ceiling,
    isAttended: io.isAttended,
    sessionId: carried?.sessionId ?? ctx.sessionManager.getSessionId(),
    model: current,
    thinking: pi.getThinkingLevel(),
    models: catalogOf(scoped),
    allModels: catalogOf(available),
    listedModels: () => ctx.modelRegistry.getAll(),
    installedTools: carried ? new Map(carried.installedTools) : installedToolsOf(pi),
    agentTypes: new AgentTypes(sourcesOf("agents", places)),
    contextFiles:
      carried?.contextFiles ??
      (usesContextFiles ? loadProjectContextFiles({ cwd: project, agentDir: places.agentDir }) : []),
    contextFilesBelow: usesContextFiles ? contextFilesBelow(project, places.agentDir) : undefined,
    library: new Library(places),
    executorFactory: executorFactoryOf(ctx, settings, places.agentDir),
  };
}
