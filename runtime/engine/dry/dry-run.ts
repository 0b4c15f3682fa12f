// A launch whose script really runs, and whose agents, commands and questions do not.
// Its folder is a temporary one outside the store, so nothing can find it: not `last`, a resume or a forecast.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isLook } from "../../sandbox/protocol.ts";
import { Sandbox } from "../../sandbox/sandbox.ts";
import { billOf, type Outcome, usageOf } from "../../store/outcome.ts";
import { emptyState } from "../../store/state.ts";
import type { Environment } from "../environment.ts";
import { askNobody } from "../front-end.ts";
import { createRunFiles } from "../launch/create.ts";
import type { Plan } from "../launch/plan.ts";
import { Run } from "../run.ts";
import { Scheduler } from "../wait/scheduler.ts";
import { DryExecutor } from "./executor.ts";
import { forecastOf } from "./forecast.ts";
import { type Answers, GivenAnswers } from "./given-answers.ts";

/** Unless a person gives --timeout. No command can reach a dry run to abort it. */
const TIME_LIMIT_MS = 120_000;

export async function runDry(
  plan: Plan,
  env: Environment,
  answers: Answers = {},
  signal?: AbortSignal,
): Promise<Outcome> {
  const timeoutMs = plan.caps.person.timeoutMs ?? Math.min(plan.limits.timeoutMs, TIME_LIMIT_MS);
  const scratch = await mkdtemp(join(tmpdir(), "pi-workflow-dry-"));
  const sandbox = new Sandbox();
  try {
    const files = await createRunFiles({ ...plan, economy: undefined }, { ...env, agentDir: scratch }, undefined);
    files.recorder.isTemporary = true;
    const { state } = files.recorder;
    const given = new GivenAnswers(answers);
    const executor = new DryExecutor(state, given);
    const run = new Run({
      // A stored answer must not take the place of a given one.
      plan: {
        ...plan,
        sample: undefined,
        economy: undefined,
        reuse: given.isEmpty ? plan.reuse : false,
        limits: { ...plan.limits, timeoutMs },
      },
      // It takes no slot from real runs, and does not wait for their providers.
      env: { ...env, isAttended: false, scheduler: new Scheduler(env.scheduler.clock) },
      files,
      sandbox,
      executor,
      base: undefined,
      workspace: undefined,
      approveChild: async () => {},
      runsUnasked: true,
      spawnOwner: undefined,
      ask: askNobody,
      answerForPerson: (callId, question) => executor.answerQuestion(callId, question),
      onCall: (call) => given.calls.set(call.callId, call),
    });
    const abort = () => void run.send({ type: "abort" });
    run.begin();
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    const { resumedFrom: _from, live: _live, ...outcome } = await run.done;
    signal?.removeEventListener("abort", abort);
    const labels = [...state.calls.values()].filter(({ kind }) => !isLook(kind));
    return {
      ...outcome,
      runId: null,
      runDir: null,
      usage: usageOf(emptyState()),
      totalUsage: billOf(emptyState()),
      warnings: [...outcome.warnings, ...given.describeUnused(labels.map(({ label }) => label))],
      dryRun: { madeUpAnswers: executor.madeUpCount, calls: [...given.calls.values()] },
      forecast: forecastOf(state, executor.agents, plan, env),
    };
  } finally {
    sandbox.stop();
    await rm(scratch, { recursive: true, force: true });
  }
}
