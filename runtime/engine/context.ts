import type { Failure } from "../common/errors.ts";
import type { Script } from "../script/parse.ts";
import type { RunFolder } from "../store/folder.ts";
import type { Workspace } from "../workspace/workspace.ts";
import type { Ledger } from "./budget/ledger.ts";
import type { Environment } from "./environment.ts";
import type { Plan } from "./launch/plan.ts";
import type { Recorder } from "./recorder.ts";
import type { RunClock } from "./traffic/clock.ts";
import type { Lane } from "./traffic/scheduler.ts";

/** Throws unless a child that was not covered by the run's approval may run. */
export type ChildApproval = (child: Script, signal: AbortSignal) => Promise<void>;

/** What the parts of one live run share. */
export interface RunContext {
  plan: Plan;
  env: Environment;
  folder: RunFolder;
  recorder: Recorder;
  /** Absent if the agents only read, or work in place. */
  workspace: Workspace | undefined;
  clock: RunClock;
  ledger: Ledger;
  lane: Lane;
  /** After a 429, no agent of the run sends anything before this time. */
  throttle: { until: number };
  /** Aborts when the run begins to end. */
  ending: AbortSignal;
  approveChild: ChildApproval;
  /** Ends the run as failed, at once. */
  fail(failure: Failure): void;
  /** Ends the run as failed once the agents that are at work have finished. No other starts. */
  halt(failure: Failure): void;
}
