import type { AgentExecutor } from "../agents/executor.ts";
import type { Failure } from "../common/errors.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Ledger } from "./budget/ledger.ts";
import type { Environment } from "./environment.ts";
import type { Plan } from "./launch/plan.ts";
import type { Recorder } from "./recorder.ts";
import type { Providers } from "./traffic/providers.ts";

/** What the parts of one live run share. */
export interface RunContext {
  plan: Plan;
  env: Environment;
  folder: RunFolder;
  recorder: Recorder;
  /** Absent if the agents only read, or work in place. */
  workspace: Workspace | undefined;
  executor: AgentExecutor;
  ledger: Ledger;
  providers: Providers;
  /** Aborts when the run begins to end, with the failure that its open calls get. */
  ending: AbortSignal;
  /** Ends the run as failed, at once. */
  fail(failure: Failure): void;
  /** Ends the run as failed once the agents that are at work have finished. No other starts. */
  halt(failure: Failure): void;
}
