import type { Ceiling } from "../../policy/ceiling.ts";
import type { AgentTypes } from "../agents/agent-types.ts";
import type { AgentExecutor, AttemptSpec, Thinking } from "../agents/executor.ts";
import type { ModelCatalog } from "../agents/models.ts";
import type { Library } from "../library/discovery.ts";
import type { Settings } from "../library/settings.ts";
import type { ExecutorFactory } from "./executor-factory.ts";
import type { Scheduler } from "./wait/scheduler.ts";

/** All that a run needs of its surroundings, taken at launch. It stays good when the front end's session has gone. */
export interface Environment {
  project: string;
  agentDir: string;
  sessionId: string;
  settings: Settings;
  /** Somebody sees the run's progress, and can stop it. */
  isAttended: boolean;
  /** The process exists for this run alone. It counts as attended, as any other can watch and control it. */
  isDetached?: true | undefined;
  /** What was wrong with the settings. */
  warnings: string[];
  /** The user's current model, as provider/id. */
  model: string | undefined;
  thinking: Thinking;
  /** pi's scoped models: those that a script may name. */
  models: ModelCatalog;
  /** Every model with credentials: those that a person may name. */
  allModels: ModelCatalog;
  ceiling: Ceiling;
  /** The tools of the user's extensions and MCP servers, each with the path of the extension that has it. */
  installedTools: ReadonlyMap<string, string>;
  agentTypes: AgentTypes;
  contextFiles: AttemptSpec["contextFiles"];
  /** Those that a call in a subfolder gets besides. Absent if the user has turned context files off. */
  contextFilesBelow?: ((cwd: string) => AttemptSpec["contextFiles"]) | undefined;
  library: Library;
  executorFactory: ExecutorFactory;
  /** Agent hosts on this machine, wherever the agents work. */
  localExecutor: AgentExecutor;
  scheduler: Scheduler;
}
