// Real calls, limiters and slots against a provider with faults, in simulated time: hours take milliseconds.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTick } from "node:timers/promises";
import { type Fault, Faults, type Trouble } from "../../dev/scripted-model/faults.ts";
import type { RequestFault } from "../../runtime/agents/executor.ts";
import { AgentWork } from "../../runtime/engine/call/agent-work.ts";
import { LiveCall } from "../../runtime/engine/call/live-call.ts";
import { DEFAULT_RETRY } from "../../runtime/engine/launch/limits.ts";
import { Providers } from "../../runtime/engine/wait/providers.ts";
import { Scheduler } from "../../runtime/engine/wait/scheduler.ts";
import { SharedStarts } from "../../runtime/engine/wait/shared-starts.ts";
import { Waits } from "../../runtime/engine/wait/waits.ts";
import { MemoryExecutor, never, PRICE, type Request } from "./memory-executor.ts";
import { ManualClock } from "./time.ts";

const REFUSAL_MS = 20;
const NO_BUDGET = {
  open() {},
  close() {},
  refund() {},
  withdraw() {},
  noteSent() {},
  estimateOf() {},
  settle() {},
  admit: (_request, answer) => answer({ cap: null }),
  admitProbe: (answer) => answer({ cap: 16 }),
};

function faultOf({ kind, status, waitMs }: Trouble): Omit<RequestFault, "message"> {
  if (status === 503) return { cause: "transient", status };
  if (kind === "dropped") return { cause: "transient" };
  if (kind === "server-error") return { cause: "transient", status: 500, retryAfterMs: waitMs };
  return { cause: "rate_limit", status: 429, retryAfterMs: waitMs };
}

export interface Job {
  calls: number;
  /** The calls are dealt out to so many runs, each in a process of its own. */
  processes?: number;
  /** Each of those starts this long after the one before. */
  staggerMs?: number;
  turns?: number;
  latencyMs?: number;
  concurrency?: number;
  waitMs?: number;
  maxAttempts?: number;
  faults?: Fault<Request>[];
  /** While this holds, a request gets no answer at all. */
  isSilent?: (now: number) => boolean;
  /** Comes before the faults. */
  refuses?: (request: Request, now: number) => RequestFault | undefined;
}

export async function simulate(job: Job) {
  const { calls, turns = 1, latencyMs = 1000, concurrency = 16, waitMs = 12 * 3_600_000, maxAttempts } = job;
  const clock = new ManualClock();
  const sleep = (ms: number) => new Promise<void>((wake) => clock.after(ms, wake));
  const faults = new Faults<Request>();
  faults.add(...(job.faults ?? []));
  const log: { request: Request; at: number; open: number; trouble?: Trouble }[] = [];
  const executor = new MemoryExecutor();
  executor.provider = async (request) => {
    const fault = job.refuses?.(request, clock.now());
    if (fault) {
      log.push({ request, at: clock.now(), open: executor.inFlight, trouble: { kind: "dropped" } });
      return sleep(REFUSAL_MS).then(() => ({ fault }));
    }
    const trouble = job.isSilent?.(clock.now()) ? ({ kind: "dropped" } as const) : faults.admit(request, clock.now());
    log.push({ request, at: clock.now(), open: executor.inFlight, trouble });
    if (job.isSilent?.(clock.now())) return never();
    if (!trouble || trouble.at === "mid-stream")
      clock.after(latencyMs / 4, () => request.signal.aborted || request.emit({ type: "activity", isReplying: true }));
    await sleep(trouble ? (trouble.at === "mid-stream" ? latencyMs / 2 : REFUSAL_MS) : latencyMs);
    faults.release(request);
    return trouble ? { fault: faultOf(trouble) } : { tool: request.turn < turns || undefined };
  };

  const facts: any[] = [];
  const record = (fact) => facts.push({ ...fact, at: clock.now() });
  const ending = new AbortController();
  let error;
  const halt = (failure) => {
    error ??= failure;
    ending.abort({ kind: "cancelled", message: "halted" });
    for (const call of live) if (!call.isAtWork) call.stop(ending.signal.reason);
  };
  const retry = { ...DEFAULT_RETRY, jitter: 0, waitMs, ...(maxAttempts && { maxAttempts, countsEveryFailure: true }) };
  const spec = {
    model: { provider: "test", id: "main", cost: PRICE },
    limits: {},
    tools: [],
    skills: [],
    grant: {},
    type: {},
  };
  const shared = {
    executor,
    project: { installedTools: [], ceiling: {} },
    answers: { lookUp() {} },
    spending: { check() {} },
    clock,
    stallMs: 5 * 60_000,
    meter: NO_BUDGET,
    sharedStart: new SharedStarts(clock).add("", { key: "", length: 0, minLength: 1 }),
    recorder: { record, commit() {}, warn() {} },
    progress: {
      beginning: async () => ({ replies: 0, steers: 0 }),
      openTranscript: () => ({ add() {}, flush() {}, close() {} }),
      notePaid() {},
    },
    ending: ending.signal,
    halt,
  };
  const agentDir = job.processes ? mkdtempSync(join(tmpdir(), "workflow-test-")) : undefined;
  const runs = Array.from({ length: job.processes ?? 1 }, () => {
    const scheduler = new Scheduler(clock);
    const waits = new Waits(clock, record);
    const providers = new Providers(scheduler.limiters, {
      clock,
      agentDir,
      waitMs,
      waits,
      ending: ending.signal,
      halt,
    });
    const frame = { lanes: [scheduler.openLane(concurrency)], retry, timeoutMs: 3_600_000, agentLimitsOf: () => ({}) };
    return { frame, providers, services: { ...shared, waits, provider: providers.of("test/main") } };
  });
  const live = Array.from({ length: calls }, (_, index) => {
    const { frame, services } = runs[index % runs.length];
    const call = { callId: `c${index + 1}`, prompt: `job ${index + 1}`, spec, frame, allowances: [], stage: 0 };
    return new LiveCall(call as any, services, (live) => new AgentWork(live, call as any, services as any));
  });

  let ends: any[] | undefined;
  async function run(call: LiveCall, index: number) {
    if (job.staggerMs) await sleep((index % runs.length) * job.staggerMs);
    return call.run().finally(() => call.leave());
  }
  void Promise.all(live.map(run)).then((all) => (ends = all));
  try {
    while (!ends) {
      for (let quiet = 0, seen = -1; quiet < 4; quiet = seen === log.length + facts.length ? quiet + 1 : 0) {
        seen = log.length + facts.length;
        await nextTick();
      }
      if (!ends && !clock.ringNext()) throw new Error("The calls wait for each other.");
    }
    const served = log.filter(({ request, trouble }) => !trouble && !request.isProbe);
    return {
      error,
      log,
      facts,
      elapsedMs: clock.now(),
      failures: ends.flatMap(({ failure }) => failure ?? []),
      served: served.length,
      refusedShare: log.filter(({ trouble }) => trouble).length / log.length,
    };
  } finally {
    for (const { providers, services } of runs) {
      providers.close();
      services.waits.close();
    }
    if (agentDir) rmSync(agentDir, { recursive: true });
  }
}
