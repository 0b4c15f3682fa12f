// Real calls, gates and slots against a provider with faults, in simulated time: hours take milliseconds.
import { setImmediate as nextTick } from "node:timers/promises";
import { type Fault, Faults, type Trouble } from "../../dev/scripted-model/faults.ts";
import type { RequestFault } from "../../runtime/agents/executor.ts";
import { LiveCall } from "../../runtime/engine/call/live-call.ts";
import { DEFAULT_RETRY } from "../../runtime/engine/launch/limits.ts";
import { RunClock } from "../../runtime/engine/traffic/clock.ts";
import { Providers } from "../../runtime/engine/traffic/providers.ts";
import { Scheduler } from "../../runtime/engine/traffic/scheduler.ts";
import { SharedStarts } from "../../runtime/engine/traffic/shared-starts.ts";
import { Waits } from "../../runtime/engine/traffic/waits.ts";
import { MemoryExecutor, never, PRICE, type Request } from "./memory-executor.ts";

const REFUSAL_MS = 20;
const NO_BUDGET = {
  open() {},
  close() {},
  refund() {},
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
  turns?: number;
  latencyMs?: number;
  concurrency?: number;
  waitMs?: number;
  maxAttempts?: number;
  faults?: Fault<Request>[];
  /** While this holds, a request gets no answer at all. */
  isSilent?: (now: number) => boolean;
  /** Comes before the faults. */
  refuses?: (request: Request) => RequestFault | undefined;
}

/** Node's mock timers cannot say when the next one is due, which a jump over hours needs. */
function simulateTime() {
  const timers = new Set<{ at: number; ring(): void }>();
  const real = { setTimeout, clearTimeout, now: Date.now };
  let now = 1;
  Date.now = () => now;
  Object.assign(globalThis, {
    clearTimeout: (timer) => timers.delete(timer),
    setTimeout(ring, ms) {
      const timer = { at: 0, ring, refresh: () => timers.add(Object.assign(timer, { at: now + ms })) };
      timer.refresh();
      return timer;
    },
  });
  return {
    /** Throws if nothing is due: the calls then wait for each other. */
    ringNext() {
      const next = [...timers].reduce((a, b) => (b.at < a.at ? b : a));
      now = Math.max(now, next.at);
      timers.delete(next);
      next.ring();
    },
    restore() {
      Date.now = real.now;
      Object.assign(globalThis, { setTimeout: real.setTimeout, clearTimeout: real.clearTimeout });
    },
  };
}

export async function simulate(job: Job) {
  const { calls, turns = 1, latencyMs = 1000, concurrency = 16, waitMs = 12 * 3_600_000, maxAttempts } = job;
  const time = simulateTime();
  const sleep = (ms: number) => new Promise((wake) => setTimeout(wake, ms));
  const faults = new Faults<Request>();
  faults.add(...(job.faults ?? []));
  const log: { request: Request; at: number; open: number; trouble?: Trouble }[] = [];
  const executor = new MemoryExecutor();
  executor.provider = async (request) => {
    const fault = job.refuses?.(request);
    if (fault) {
      log.push({ request, at: Date.now(), open: executor.inFlight, trouble: { kind: "dropped" } });
      return sleep(REFUSAL_MS).then(() => ({ fault }));
    }
    const trouble = job.isSilent?.(Date.now()) ? ({ kind: "dropped" } as const) : faults.admit(request, Date.now());
    log.push({ request, at: Date.now(), open: executor.inFlight, trouble });
    if (job.isSilent?.(Date.now())) return never();
    if (!trouble || trouble.at === "mid-stream")
      setTimeout(() => request.signal.aborted || request.emit({ type: "activity", isReplying: true }), latencyMs / 4);
    await sleep(trouble ? (trouble.at === "mid-stream" ? latencyMs / 2 : REFUSAL_MS) : latencyMs);
    faults.release(request);
    return trouble ? { fault: faultOf(trouble) } : { tool: request.turn < turns || undefined };
  };

  const scheduler = new Scheduler();
  const lane = scheduler.openLane(concurrency);
  const facts: any[] = [];
  const record = (fact) => facts.push({ ...fact, at: Date.now() });
  const ending = new AbortController();
  let error;
  const halt = (failure) => {
    error ??= failure;
    ending.abort({ kind: "cancelled", message: "halted" });
    for (const call of live) if (!call.isAtWork) call.stop(ending.signal.reason);
  };
  const waits = new Waits(new RunClock(), record);
  const providers = new Providers(scheduler.gates, { waitMs, waits, ending: ending.signal, halt });
  const retry = { ...DEFAULT_RETRY, jitter: 0, waitMs, ...(maxAttempts && { maxAttempts, countsEveryFailure: true }) };
  const frame = { lanes: [lane], retry, timeoutMs: 3_600_000, ownLimitsOf: () => ({}) };
  const spec = { model: { provider: "test", id: "main", cost: PRICE }, limits: {}, tools: [], grant: {}, type: {} };
  const services = {
    executor,
    project: { installedTools: [], ceiling: {} },
    stallMinutes: 5,
    providers,
    meter: NO_BUDGET,
    sharedStart: new SharedStarts().add("", { key: "", length: 0, minLength: 1 }),
    recorder: { record, warn() {} },
    progress: {
      beginning: async () => ({ replies: 0, steers: 0 }),
      openTranscript: () => ({ add() {}, flush() {}, close() {} }),
      notePaid() {},
    },
    ending: ending.signal,
    halt,
  };
  const live = Array.from({ length: calls }, (_, index) => {
    const call = { callId: `c${index + 1}`, prompt: `job ${index + 1}`, spec, frame, allowances: [], priority: 0 };
    return new LiveCall(call as any, services as any);
  });

  let ends: any[] | undefined;
  void Promise.all(live.map((call) => call.run().finally(() => call.leave()))).then((all) => (ends = all));
  try {
    while (!ends) {
      for (let quiet = 0, seen = -1; quiet < 4; quiet = seen === log.length + facts.length ? quiet + 1 : 0) {
        seen = log.length + facts.length;
        await nextTick();
      }
      if (!ends) time.ringNext();
    }
    const served = log.filter(({ request, trouble }) => !trouble && !request.isProbe);
    return {
      error,
      log,
      facts,
      elapsedMs: Date.now(),
      failures: ends.flatMap(({ failure }) => failure ?? []),
      served: served.length,
      refusedShare: log.filter(({ trouble }) => trouble).length / log.length,
    };
  } finally {
    providers.close();
    time.restore();
  }
}
