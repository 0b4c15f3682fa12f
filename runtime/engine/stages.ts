// Builds the stages of one run, and gives each what it needs.

import { discountOf } from "../agents/discounts.ts";
import type { RunExecutor } from "../agents/executor.ts";
import { modelName } from "../agents/models.ts";
import type { Usage } from "../agents/usage.ts";
import type { Failure } from "../common/errors.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import type { MadeCall } from "../store/outcome.ts";
import { launchNumberOf, totalEstimateOf, totalUsageOf } from "../store/state.ts";
import type { Base } from "../workspace/base.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { accountsOf } from "./budget/allowance.ts";
import { amountsBy, sum } from "./budget/amounts.ts";
import { blindSurchargeOf, chargeFor } from "./budget/estimates.ts";
import { Ledger } from "./budget/ledger.ts";
import { Meter } from "./budget/meter.ts";
import { amountsOf } from "./budget/pricing.ts";
import { SpendingCheck } from "./budget/spending-check.ts";
import { AgentWork } from "./call/agent-work.ts";
import { Calls } from "./call/calls.ts";
import { EscalatingWork } from "./call/escalation.ts";
import { type AgentCall, type Call, LiveCall } from "./call/live-call.ts";
import { OpenCalls } from "./call/open-calls.ts";
import { type AnswerForPerson, PlainWork } from "./call/plain-work.ts";
import { preambleOf } from "./call/preamble.ts";
import { Progress } from "./call/progress.ts";
import { Questions } from "./call/questions.ts";
import { BatchedCall } from "./economy/batched-call.ts";
import { Economy } from "./economy/economy.ts";
import { FlexCall } from "./economy/flex-call.ts";
import type { Environment } from "./environment.ts";
import type { FrontEnd } from "./front-end.ts";
import type { ChildApproval } from "./launch/approval.ts";
import type { RunFiles } from "./launch/create.ts";
import { maxItemsOf } from "./launch/limits.ts";
import type { Plan } from "./launch/plan.ts";
import { StoredAnswers } from "./reuse/stored-answers.ts";
import { Providers } from "./wait/providers.ts";
import { type SharedStart, SharedStarts } from "./wait/shared-starts.ts";
import { Waits } from "./wait/waits.ts";
import { ChildScripts } from "./workflow/child-scripts.ts";
import { Frame } from "./workflow/frame.ts";
import { Inbox } from "./workflow/inbox.ts";
import { Sampling } from "./workflow/sampling.ts";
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
  spawnOwner: FrontEnd["spawnOwner"];
  ask: FrontEnd["ask"];
  answerForPerson?: AnswerForPerson;
  onCall?: (call: MadeCall) => void;
}

interface RunEnd {
  /** Aborts when the run begins to end, with the failure that its open calls get. */
  ending: AbortSignal;
  /** Ends the run as failed, at once. */
  fail(failure: Failure): void;
  /** Ends the run as failed once the agents that are at work have finished. No other starts. */
  halt(failure: Failure): void;
  /** Ends the run as cancelled once the turns that are under way are over. */
  cancel(failure: Failure): void;
}

const CHARACTERS_PER_TOKEN = 4;

/** Calls that share all of this are likely to do the same work on different items. */
function kindOf({ frame, phase, stage, spec, source }: AgentCall): string {
  const { model, thinking, type, tools, schema } = spec;
  return JSON.stringify([
    frame.script.meta.name,
    phase,
    stage,
    modelName(model),
    thinking,
    type.name,
    tools,
    !schema,
    !source,
  ]);
}

export function createStages(parts: RunParts, { ending, fail, halt, cancel }: RunEnd) {
  const { plan, env, files, sandbox, base, workspace, executor, approveChild, ask, answerForPerson } = parts;
  const { folder, recorder } = files;
  const { limits, defaults } = plan;
  const { concurrency, waitMs } = limits;
  const { clock } = env.scheduler;
  const lane = env.scheduler.openLane(concurrency);
  const waits = new Waits(clock, (fact) => recorder.record(fact));
  const providers = new Providers(env.scheduler.limiters, {
    clock,
    agentDir: env.agentDir,
    waitMs,
    waits,
    ending,
    halt,
  });
  const ledger = new Ledger(
    Math.min(concurrency, env.settings.globalMaxConcurrent ?? concurrency),
    () => waits.isStuck,
  );
  const launch = launchNumberOf(recorder.state);
  const root = new Frame(
    { limits, defaults, lane, stopwatch: waits.stopwatch, models: env.models },
    plan.script,
    plan.args,
  );
  // A cap is for the whole run.
  const ownAccounts = accountsOf(root.allowancesOf(undefined));
  ledger.charge(ownAccounts, sum(amountsOf(totalUsageOf(recorder.state)), chargeFor(totalEstimateOf(recorder.state))));
  if (plan.keepsId && plan.from) ledger.charge(ownAccounts, blindSurchargeOf(plan.from.run.events));
  const inbox = new Inbox();
  const sharedStarts = new SharedStarts(clock);

  const warn = (message: string) => recorder.warn(message);
  const confirm: Calls["confirm"] = (...question) => calls.confirm(...question);
  const answers = new StoredAnswers({
    env,
    plan,
    record: files.record,
    recorder,
    seesCheckout: !base,
    workspace,
    ending,
  });
  const life = { clock, waits, recorder, folder, executor, ending, halt };
  const spending = new SpendingCheck({ plan, env, files, confirm, cancel });
  const chargeRun = (usage: Usage, sign: number) => {
    const amounts = amountsOf(usage);
    ledger.charge(
      ownAccounts,
      amountsBy((measure) => sign * amounts[measure]),
    );
  };
  const { project, localExecutor } = env;
  const economy =
    plan.economy && new Economy(plan.economy, { ...life, project, localExecutor, chargeRun, spending, concurrency });
  waits.onStuck = () => {
    ledger.serve();
    economy?.pool.sendIfIdle();
  };
  /** A model whose tier the launch has given up may still have replies from a batch. */
  const economyServicesOf = (live: LiveCall, call: AgentCall, sharedStart: SharedStart, meter: Meter) => {
    const { model, tools } = call.spec;
    if (!economy) return {};
    const discount = discountOf(model);
    if (!("tier" in discount) || discount.tier === "flex")
      return { flex: new FlexCall({ ...life, economy, live, model, retry: call.frame.retry }) };
    const sharedTokens = () => sharedStart.sharedLength / CHARACTERS_PER_TOKEN;
    const about = { model, kind: kindOf(call), hasTools: tools.length > 0, sharedTokens };
    return { batch: new BatchedCall({ economy, meter, folder, chargeRun, ...about }) };
  };
  const meterOf = (call: AgentCall) =>
    new Meter({
      clock,
      ledger,
      accounts: accountsOf(call.allowances),
      item: call.item,
      isFork: call.source !== undefined,
      model: call.spec.model,
      own: call.frame.agentLimitsOf(call.spec),
      kind: kindOf(call),
      warn,
    });
  const agentServicesOf = (live: LiveCall, call: AgentCall, sharedStart: SharedStart, meter = meterOf(call)) => ({
    ...life,
    ...economyServicesOf(live, call, sharedStart, meter),
    batches: economy?.batches,
    spending,
    answers,
    project: env,
    stallMs: call.spec.stallMs ?? env.settings.stallMinutes * 60_000,
    storesTurns: env.executorFactory.capabilities.storedTurns,
    provider: providers.of(modelName(call.spec.model)),
    sharedStart,
    progress: new Progress({ folder, callId: call.callId, launch, warn, fail }, call.unfinished),
    meter,
  });
  const { isAttended } = env;
  const onAsked = () => inbox.wake();
  const questions = new Questions({ clock, record: files.record, recorder, waits, ask, onAsked, isAttended });
  const plainWork = new PlainWork({
    env,
    folder,
    base,
    workspace,
    questions,
    cache: answers.cache,
    record: (fact) => recorder.record(fact),
    answerForPerson,
    confirm,
    warn,
  });
  const createLiveCall = (call: Call) =>
    new LiveCall(call, life, (live) => {
      if ("plain" in call) return plainWork.of(live, call);
      const workOf = (agent: AgentCall) =>
        new AgentWork(live, agent, agentServicesOf(live, agent, sharedStarts.add(agent.prompt, preambleOf(agent))));
      return call.spec.escalation ? new EscalatingWork(live, call, recorder, workOf) : workOf(call);
    });
  const openCalls = new OpenCalls(fail);
  const calls: Calls = new Calls({
    ...{ env, root, inbox, recorder, folder, workspace, ledger, createLiveCall, openCalls, ending },
    answers,
    past: plan,
    known: files.known,
    onCall: parts.onCall,
  });
  const children = new ChildScripts({ plan, env, files, calls, openCalls, waits, approve: approveChild });
  const branches = workspace?.branches;
  const runner = new ScriptRunner({
    sandbox,
    inbox,
    ledger,
    calls,
    openCalls,
    questions,
    recorder,
    ending,
    root,
    children,
    branches,
    sampling: plan.sample && new Sampling({ ...plan.sample, isAttended, folder, recorder, branches, confirm }),
    limits: { ...limits, maxItems: maxItemsOf(plan.script.meta, limits, env.settings) },
  });
  const advise = (error: Failure) => ledger.shortfall.advise(error, ownAccounts[0]);
  return { advise, waits, lane, providers, calls, openCalls, questions, runner, answers, economy };
}
