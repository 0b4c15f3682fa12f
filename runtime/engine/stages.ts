// Builds the stages of one run, and gives each what it needs.

import type { RunExecutor } from "../agents/executor.ts";
import { modelName } from "../agents/models.ts";
import type { Failure } from "../common/errors.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { launchNumberOf, totalUsageOf } from "../store/state.ts";
import type { Base } from "../workspace/base.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { Ledger } from "./budget/ledger.ts";
import { Meter } from "./budget/meter.ts";
import { amountsOf } from "./budget/pricing.ts";
import { SpendingCheck } from "./budget/spending-check.ts";
import { Calls } from "./call/calls.ts";
import { type Call, LiveCall } from "./call/live-call.ts";
import { OpenCalls } from "./call/open-calls.ts";
import { type AnswerForPerson, PlainCalls } from "./call/plain-call.ts";
import { preambleOf } from "./call/preamble.ts";
import { Progress } from "./call/progress.ts";
import { Questions } from "./call/questions.ts";
import type { Environment } from "./environment.ts";
import type { Host } from "./host.ts";
import type { ChildApproval } from "./launch/approval.ts";
import type { RunFiles } from "./launch/create.ts";
import { MIN_ITEM_LIMIT } from "./launch/limits.ts";
import type { Plan } from "./launch/plan.ts";
import { RunClock } from "./traffic/clock.ts";
import { Providers } from "./traffic/providers.ts";
import { SharedStarts } from "./traffic/shared-starts.ts";
import { Waits } from "./traffic/waits.ts";
import { ChildScripts } from "./workflow/child-scripts.ts";
import { Frame } from "./workflow/frame.ts";
import { Inbox } from "./workflow/inbox.ts";
import { ScriptRunner } from "./workflow/script-runner.ts";

/** What a launch hands to its run. */
export interface RunParts {
  plan: Plan;
  env: Environment;
  files: RunFiles;
  sandbox: Sandbox;
  /** The snapshot, if the run has one. */
  base: Base | undefined;
  /** Absent if the agents only read, or work in place. */
  workspace: Workspace | undefined;
  executor: RunExecutor;
  approveChild: ChildApproval;
  /** Where nobody can be asked, a child that the approval did not cover may run. */
  runsUnasked: boolean;
  spawnOwner: Host["spawnOwner"];
  ask: Host["ask"];
  answerForPerson?: AnswerForPerson;
}

interface RunEnd {
  /** Aborts when the run begins to end, with the failure that its open calls get. */
  ending: AbortSignal;
  /** Ends the run as failed, at once. */
  fail(failure: Failure): void;
  /** Ends the run as failed once the agents that are at work have finished. No other starts. */
  halt(failure: Failure): void;
  /** The same, as cancelled. */
  cancel(failure: Failure): void;
}

/** Calls that share all of this are likely to do the same work on different items. */
function kindOf({ frame, phase, priority, spec }: Call): string {
  const { model, thinking, type, tools, schema } = spec;
  return JSON.stringify([
    frame.script.meta.name,
    phase,
    priority,
    modelName(model),
    thinking,
    type.name,
    tools,
    !schema,
  ]);
}

export function createStages(parts: RunParts, { ending, fail, halt, cancel }: RunEnd) {
  const { plan, env, files, sandbox, base, workspace, executor, approveChild, ask, answerForPerson } = parts;
  const { folder, recorder } = files;
  const { limits, defaults } = plan;
  const { concurrency, waitMs } = limits;
  const clock = new RunClock();
  const lane = env.scheduler.openLane(concurrency);
  const waits = new Waits(clock, (fact) => recorder.record(fact));
  const providers = new Providers(env.scheduler.gates, { waitMs, waits, ending, halt });
  const ledger = new Ledger(Math.min(concurrency, env.settings.globalMaxConcurrent ?? concurrency));
  const launch = launchNumberOf(recorder.state);
  const root = new Frame({ limits, defaults, lane, clock, models: env.models }, plan.script, plan.args);
  // A cap is for the whole run.
  const ownAccounts = root.allowancesOf(undefined).flatMap(({ account }) => account ?? []);
  ledger.charge(ownAccounts, amountsOf(totalUsageOf(recorder.state)));
  const inbox = new Inbox();
  const sharedStarts = new SharedStarts();

  const warn = (message: string) => recorder.warn(message);
  const meterOf = (call: Call) =>
    new Meter({
      ledger,
      accounts: call.allowances.flatMap(({ account }) => account ?? []),
      model: call.spec.model,
      own: call.frame.ownLimitsOf(call.spec),
      kind: kindOf(call),
      warn,
    });
  const createLiveCall = (call: Call) =>
    new LiveCall(call, {
      executor,
      project: env,
      stallMinutes: env.settings.stallMinutes,
      providers,
      meter: meterOf(call),
      sharedStart: sharedStarts.add(call.prompt, preambleOf(call)),
      recorder,
      progress: new Progress({ folder, callId: call.callId, launch, warn, fail }, call.unfinished),
      storesTurns: env.executorFactory.capabilities.storedTurns,
      ending,
      halt,
    });
  const questions = new Questions({ record: files.record, recorder, waits, ask, isAttended: env.isAttended });
  const plainCalls = new PlainCalls({
    env,
    executor,
    recorder,
    folder,
    base,
    workspace,
    questions,
    answerForPerson,
    halt,
  });
  const openCalls = new OpenCalls(fail);
  const calls = new Calls({
    env,
    past: plan,
    known: files.known,
    inbox,
    recorder,
    folder,
    workspace,
    ledger,
    createLiveCall,
    plainCalls,
    openCalls,
    ending,
  });
  const children = new ChildScripts({
    plan,
    env,
    files,
    questions,
    approve: approveChild,
    hold(reason) {
      waits.set(children, reason === undefined ? undefined : { reason });
      openCalls.setScriptHeld(reason !== undefined);
    },
  });
  const runner = new ScriptRunner({
    spending: new SpendingCheck({ plan, env, files, lane, waits, questions, ending, cancel }),
    sandbox,
    inbox,
    calls,
    openCalls,
    questions,
    recorder,
    ending,
    root,
    children,
    branches: workspace?.branches,
    limits: { ...limits, maxItems: Math.max(MIN_ITEM_LIMIT, limits.maxAgents, env.settings.maxAgents ?? 0) },
  });
  return { clock, lane, providers, calls, openCalls, questions, runner };
}
