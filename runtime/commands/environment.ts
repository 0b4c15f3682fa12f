// A run's surroundings, from the user's files and from what their pi says.

import type { Api, Model } from "@earendil-works/pi-ai";
import { loadCeiling } from "../../policy/ceiling.ts";
import { AgentTypes } from "../agents/agent-types.ts";
import type { AgentExecutor } from "../agents/executor.ts";
import { type KeylessModel, ModelCatalog, modelName } from "../agents/models.ts";
import { clusterFactory } from "../engine/cluster-factory.ts";
import type { Environment } from "../engine/environment.ts";
import type { ExecutorFactory } from "../engine/executor-factory.ts";
import { type CarriedEnvironment, ceilingOf } from "../engine/launch/detach.ts";
import { contextFilesBelow } from "../library/context-files.ts";
import { Library } from "../library/discovery.ts";
import { sourcesOf } from "../library/packages.ts";
import { type Places, userSettingsPath } from "../library/places.ts";
import { clusterOf, loadSettings, type Settings } from "../library/settings.ts";

/** What only a pi that has loaded the user's extensions can tell, for one project. It is JSON. */
export interface PiFacts extends Pick<Environment, "sessionId" | "model" | "thinking" | "warnings"> {
  places: Places;
  /** Undefined under --no-context-files. */
  contextFiles: Environment["contextFiles"] | undefined;
  /** The models with credentials. */
  available: Model<Api>[];
  /** The names of pi's scoped models, if it has any. */
  scoped: string[];
  /** The models without credentials. */
  keyless: KeylessModel[];
  installedTools: [name: string, path: string][];
  /** The files of the skills that pi has loaded. */
  skills: string[];
}

interface Means extends Pick<Environment, "isAttended" | "scheduler"> {
  /** Where agents work if there is no cluster. */
  factoryFor(settings: Settings): ExecutorFactory;
  localExecutor(settings: Settings): AgentExecutor;
}

/** `carried` is for a run that another process has approved. */
export function environmentFrom(facts: PiFacts, means: Means, carried?: CarriedEnvironment): Environment {
  const { places, available } = facts;
  const { settings, warnings } = carried ? { settings: carried.settings, warnings: [] } : loadSettings(places);
  const scope = carried?.models ?? (facts.scoped.length > 0 ? facts.scoped : undefined);
  const byName = new Map(available.map((model) => [modelName(model), model]));
  const model = carried ? carried.model : facts.model;
  const catalogOf = (models: Model<Api>[]) =>
    new ModelCatalog(models, settings.modelAliases, userSettingsPath(places), model?.split("/")[0], facts.keyless);
  const ceiling = carried ? ceilingOf(carried.ceiling) : loadCeiling(places);
  const cluster = settings.executor === "pi-subagents" ? undefined : clusterOf(settings);
  const usesContextFiles = carried?.usesContextFiles ?? facts.contextFiles !== undefined;
  return {
    project: places.project,
    agentDir: places.agentDir,
    settings,
    warnings: [...warnings, ...facts.warnings],
    scheduler: means.scheduler,
    ceiling,
    isAttended: means.isAttended,
    sessionId: carried?.sessionId ?? facts.sessionId,
    model,
    thinking: facts.thinking,
    models: catalogOf(scope?.flatMap((name) => byName.get(name) ?? []) ?? available),
    allModels: catalogOf(available),
    installedTools: new Map(carried?.installedTools ?? facts.installedTools),
    agentTypes: new AgentTypes(sourcesOf("agents", places), sourcesOf("skills", places, facts.skills)),
    contextFiles: carried?.contextFiles ?? facts.contextFiles ?? [],
    contextFilesBelow: usesContextFiles ? contextFilesBelow(places.project, places.agentDir) : undefined,
    localExecutor: means.localExecutor(settings),
    library: new Library(places),
    executorFactory: cluster ? clusterFactory(cluster, places.agentDir) : means.factoryFor(settings),
  };
}
