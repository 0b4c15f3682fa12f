// What a launch takes from this pi.
import { isAbsolute } from "node:path";
import {
  type ExtensionAPI,
  type ExtensionContext,
  loadProjectContextFiles,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import { isOwnTool } from "../../policy/tools.ts";
import { modelName } from "../agents/models.ts";
import type { PiFacts } from "../commands/environment.ts";
import { placesAt } from "../library/places.ts";
import { withAccess } from "./model-access.ts";
import { placesOf } from "./startup.ts";
import { refuseOldPi } from "./version.ts";
import { availableModels, commandLine, findPi, markCapless, runnerOf } from "./workarounds.ts";

/** Not those that could launch a workflow or call other tools, nor an extension's own version of one that we guard. */
const isBorrowable = ({ name, sourceInfo }: ToolInfo) =>
  (name.startsWith("mcp__") && !/__workflow_(run|status|wait)$/.test(name)) ||
  (isAbsolute(sourceInfo.path) && !name.startsWith("workflow_") && (!isOwnTool(name) || name === "fetch_content"));

const NO_HOOKS = "Agents' requests skip your extensions' provider hooks: this session is of another copy of pi.";

/** `project` may be another folder than pi's own. */
export function factsOf(pi: ExtensionAPI, ctx: ExtensionContext, project: string): PiFacts {
  refuseOldPi();
  const places = placesAt(project, placesOf(ctx));
  const { agentDir } = places;
  const available = availableModels(ctx);
  const keyed = new Set(available.map(({ provider }) => provider));
  return {
    places,
    sessionId: ctx.sessionManager.getSessionId(),
    // With no provider, pi has a placeholder.
    model: ctx.model && ctx.model.api !== "unknown" ? modelName(ctx.model) : undefined,
    thinking: pi.getThinkingLevel(),
    available: withAccess(available, agentDir, ctx, findPi().isEmbedded).map((model) => markCapless(model, ctx)),
    scoped: ctx.scopedModels.map(({ model }) => modelName(model)),
    keyless: ctx.modelRegistry
      .getAll()
      .flatMap(({ provider, id, name, cost }) => (keyed.has(provider) ? [] : { provider, id, name, cost })),
    installedTools: pi
      .getAllTools()
      .filter(isBorrowable)
      .map(({ name, sourceInfo }) => [name, sourceInfo.path]),
    skills:
      project === ctx.cwd
        ? pi.getCommands().flatMap(({ source, sourceInfo }) => (source === "skill" ? sourceInfo.path : []))
        : [],
    contextFiles: commandLine().noContextFiles ? undefined : loadProjectContextFiles({ cwd: project, agentDir }),
    warnings: runnerOf(ctx) ? [] : [NO_HOOKS],
  };
}
