import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  afterRequests,
  drops,
  type Fault,
  lasting,
  outage,
  tokenBucket,
  usageLimit,
  widthLimit,
} from "../../dev/scripted-model/faults.ts";
import { faultOf } from "../../runtime/agents/host/faults.ts";
import { ERRORS, googleQuota, NOW, openai } from "../support/provider-errors.ts";
import { simulate } from "../support/simulation.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const OUTAGES = ["server-error", "dropped", "overloaded"] as const;

/** The requests of the first `count` calls get a 500, whenever they are sent. */
const flawed =
  (count: number, waitMs?: number): Fault<any> =>
  ({ request }) =>
    !request.isProbe && Number(request.prompt.slice(4)) <= count ? { kind: "server-error", waitMs } : undefined;
const sendsOf = (log, prompt: string) =>
  log.filter(({ request }) => request.prompt === prompt && !request.isProbe).length;

const between = (min: number, max: number) => fc.integer({ min, max });
const faultRecipe = fc.oneof(
  fc.record({
    outage: fc.record({
      ms: between(1, 3 * MINUTE),
      kind: fc.constantFrom(...OUTAGES),
      at: fc.constantFrom(undefined, "mid-stream" as const),
    }),
  }),
  fc.record({
    drops: fc.record({
      share: fc.constantFrom(0.02, 0.1, 0.2),
      seed: fc.nat(99),
      at: fc.constantFrom(undefined, "mid-stream" as const),
    }),
  }),
  fc.record({ widthLimit: between(1, 8) }),
  fc.record({ gatewayWidth: between(1, 8) }),
  fc.record({ gatewayDown: between(1, 3 * MINUTE) }),
  fc.record({ tokenBucket: fc.record({ size: between(1, 20), perSecond: fc.constantFrom(0.05, 1, 10) }) }),
  fc.record({ usageLimit: fc.record({ resetsInMs: between(1, 3 * HOUR) }) }),
);
const MAKERS = {
  outage,
  drops,
  widthLimit,
  tokenBucket,
  usageLimit,
  gatewayWidth: (width) => widthLimit(width, { status: 503 }),
  gatewayDown: (ms) => outage({ ms, status: 503 }),
};

test("under any mix of faults that pass, every call completes and no reply is paid for twice", async () => {
  const job = fc.record({
    calls: between(1, 24),
    turns: between(1, 4),
    concurrency: fc.constantFrom(1, 2, 16),
    latencyMs: fc.constantFrom(100, 2000, 40_000),
  });
  const mix = fc.array(fc.tuple(between(0, 30), faultRecipe), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(job, mix, async (job, mix) => {
    const faults = mix.map(([after, recipe]) => {
      const [[name, options]] = Object.entries(recipe);
      return afterRequests(after, MAKERS[name](options));
    });
    const { failures, error, served, facts } = await simulate({ ...job, faults });
    assert.deepEqual({ failures, error, served }, { failures: [], error: undefined, served: job.calls * job.turns });
    assert.notEqual(facts.findLast(({ type }) => type.startsWith("wait_"))?.type, "wait_started", "a wait never ended");
  });
  await fc.assert(property, { seed: 12, numRuns: 80 });
});

test("a provider that takes 4 requests at once is found out at little cost", async () => {
  const ideal = await simulate({ calls: 64, concurrency: 4 });
  const statingAWait: Fault = (arrival) => widthLimit(4)(arrival) && { kind: "too-wide", waitMs: 1000 };
  for (const fault of [widthLimit(4), widthLimit(4, { status: 503 }), statingAWait]) {
    const { elapsedMs, refusedShare } = await simulate({ calls: 64, faults: [fault] });
    assert.ok(elapsedMs <= 1.25 * ideal.elapsedMs, `it took ${elapsedMs} simulated ms, against ${ideal.elapsedMs}`);
    assert.ok(refusedShare <= 0.2, `${refusedShare} of the requests were refused`);
  }
});

test("the limiter widens again, a step at a time, when a limit is lifted", async () => {
  const { log } = await simulate({ calls: 400, faults: [lasting(3000, widthLimit(2))] });
  const widths = log.filter(({ at }) => at > 3000).map(({ open }) => open);
  assert.equal(Math.max(...widths), 16);
  assert.ok(widths.indexOf(16) > 50, `it was at full width after only ${widths.indexOf(16)} requests`);
});

for (const kind of OUTAGES) {
  test(`in an outage (${kind}) no call starts and one request goes at a time, and then waiters leave one by one`, async () => {
    const { log, facts } = await simulate({ calls: 64, faults: [outage({ kind, ms: 5 * MINUTE })] });
    const [began, ended] = facts
      .filter(({ type }) => type.startsWith("wait_"))
      .filter((_, index, all) => index === 0 || index === all.length - 1);
    const isWithin = ({ at }) => at > began.at && at < ended.at;
    const scouts = log.filter(isWithin);
    assert.deepEqual(facts.filter(({ type }) => type === "attempt_started").filter(isWithin), []);
    assert.deepEqual(new Set(scouts.map(({ open }) => open)), new Set([1]));
    assert.ok(scouts.length < 45, `${scouts.length} requests in five minutes`);
    const released = log.filter(({ at }) => at >= ended.at).slice(0, 5);
    assert.equal(new Set(released.map(({ at }) => at)).size, 5, "waiters left at the same moment");
  });

  test(`a lone call outlasts an outage (${kind})`, async () => {
    const { failures } = await simulate({ calls: 1, faults: [outage({ kind, ms: HOUR })] });
    assert.deepEqual(failures, []);
  });

  test(`replies that keep breaking off (${kind}) are paid for a few times only, until the wait runs out`, async () => {
    const faults = [outage({ kind, at: "mid-stream" })];
    const { error, log, elapsedMs } = await simulate({ calls: 64, waitMs: 10 * MINUTE, faults });
    assert.deepEqual({ kind: error.kind, minutes: Math.round(elapsedMs / MINUTE) }, { kind: "provider", minutes: 10 });
    const whole = log.filter(({ request }) => !request.isProbe).length;
    assert.ok(whole < 64, `${whole} requests`);
  });
}

test("after an outage the limiter is soon as wide as before", async () => {
  const undisturbed = await simulate({ calls: 160 });
  for (const status of [529, 503]) {
    const { elapsedMs } = await simulate({ calls: 160, faults: [afterRequests(40, outage({ ms: 10_000, status }))] });
    const lostMs = elapsedMs - undisturbed.elapsedMs - 10_000;
    assert.ok(lostMs < 5000, `${lostMs} simulated ms were lost beyond the outage of ${status}`);
  }
});

test("a provider that answers nothing for longer than three stalls loses no call", async () => {
  for (const calls of [1, 20]) {
    const { failures } = await simulate({ calls, isSilent: (now) => now < 17 * MINUTE });
    assert.deepEqual(failures, [], `with ${calls} calls`);
  }
});

test("nothing but one probe is sent during a stated wait, however long", async () => {
  const { log } = await simulate({ calls: 64, faults: [afterRequests(20, usageLimit({ resetsInMs: 5 * HOUR }))] });
  const refusedAt = log.find(({ trouble }) => trouble).at;
  assert.deepEqual(
    log.filter(({ at }) => at > refusedAt + 20 && at < refusedAt + 5 * HOUR).map(({ request }) => request.isProbe),
    [true],
  );
});

test("a request that alone fails gets three tries, and costs the others nothing", async () => {
  const { failures, served, log } = await simulate({ calls: 20, faults: [flawed(2)] });
  assert.deepEqual(
    { messages: failures.map(({ message }) => message), served, sends: sendsOf(log, "job 1") },
    { messages: Array(2).fill("transient (after 3 tries)"), served: 18, sends: 3 },
  );
});

test("a server error that states a wait is waited out, but not for ever if only one request gets it", async () => {
  for (const calls of [1, 20]) {
    // The fault ends, so that a call which would try for ever is seen to complete.
    const { failures, error, log } = await simulate({ calls, faults: [lasting(HOUR, flawed(1, MINUTE))] });
    assert.deepEqual({ failed: failures.length, error }, { failed: 1, error: undefined }, `of ${calls} calls`);
    const sends = log.filter(({ request }) => request.prompt === "job 1" && !request.isProbe);
    for (const [index, { at }] of sends.entries())
      if (sends[index - 1]?.trouble) assert.ok(at - sends[index - 1].at >= MINUTE, `request ${index + 1} was early`);
  }
});

test("an outage whose server errors state a wait loses no call", async () => {
  for (const calls of [1, 2, 20]) {
    const faults = [outage({ kind: "server-error", waitMs: MINUTE, ms: HOUR })];
    const { failures, served } = await simulate({ calls, faults });
    assert.deepEqual({ failures, served }, { failures: [], served: calls });
  }
});

test("requests that all have the same flaw are not taken for an outage for long", async () => {
  const { failures, error, elapsedMs } = await simulate({ calls: 20, faults: [flawed(20)] });
  assert.deepEqual({ failed: failures.length, error }, { failed: 20, error: undefined });
  assert.ok(elapsedMs < MINUTE, `it took ${elapsedMs} simulated ms`);
});

for (const kind of OUTAGES) {
  test(`a script that sets maxAttempts gets just so many tries in an outage (${kind})`, async () => {
    const { failures, log, error } = await simulate({ calls: 20, maxAttempts: 4, faults: [outage({ kind })] });
    assert.deepEqual(
      { failed: failures.length, requests: log.length, error },
      { failed: 20, requests: 80, error: undefined },
    );
  });
}

const sorted = (status: number, body: unknown, headers: any = {}) =>
  faultOf({ stopReason: "error" } as any, { status, headers, body }, NOW);
const refusing = (prompt: string, fault) => (request) =>
  !request.isProbe && request.prompt === prompt ? fault : undefined;

test("of 200 calls, a few are refused for good with any status and wording, and all the others finish", async () => {
  const wordings = Object.values(ERRORS).flat();
  const status = fc.constantFrom(400, 401, 402, 403, 404, 408, 413, 422, 429, 500, 502, 503, 529);
  const refusal = fc.tuple(between(1, 200), between(1, 2), status, fc.constantFrom(...wordings));
  const job = fc.record({
    concurrency: fc.constantFrom(1, 4, 16),
    latencyMs: fc.constantFrom(100, 5000),
    waitMs: fc.constantFrom(0, 10 * MINUTE, 12 * HOUR),
  });
  const few = fc.uniqueArray(refusal, { minLength: 1, maxLength: 6, selector: ([call]) => call });
  const property = fc.asyncProperty(job, few, async (job, few) => {
    const faults = new Map(
      few.map(([call, turn, status, [, , body, more]]) => [`job ${call} ${turn}`, sorted(status, body, more?.headers)]),
    );
    const refuses = ({ prompt, turn, isProbe }) => (isProbe ? undefined : faults.get(`${prompt} ${turn}`));
    const { failures, error, served } = await simulate({ ...job, calls: 200, turns: 2, refuses });
    assert.deepEqual(
      { error, kinds: failures.map(({ kind }) => kind), served },
      {
        error: undefined,
        kinds: few.map(() => "provider"),
        served: few.reduce((sum, [, turn]) => sum + turn - 3, 400),
      },
    );
  });
  await fc.assert(property, { seed: 23, numRuns: Number(process.env.FAULT_SEEDS ?? 12) });
});

test("a prompt that is too large for a minute's limit holds the others up for one stated wait at most", async () => {
  const lastServedAt = ({ log }) => log.findLast(({ request, trouble }) => !trouble && !request.isProbe).at;
  const refuses = refusing("job 2", sorted(429, googleQuota("InputTokensPerMinute", "250000")));
  for (const concurrency of [1, 3, 16]) {
    const calm = await simulate({ calls: 30, concurrency });
    const troubled = await simulate({ calls: 30, concurrency, refuses });
    assert.deepEqual([troubled.served, troubled.failures.length, troubled.error], [29, 1, undefined]);
    const lostMs = lastServedAt(troubled) - lastServedAt(calm);
    assert.ok(lostMs < 21_000 + 3000, `the others lost ${lostMs} simulated ms`);
    assert.ok(troubled.elapsedMs < 3 * MINUTE, `it ended after ${troubled.elapsedMs} simulated ms`);
  }
});

test("a request that is refused only while others use up the limit is served after them", async () => {
  const limited = sorted(429, openai("Rate limit reached"));
  let lastOtherAt = 0;
  const refuses = ({ prompt, isProbe }, now) => {
    if (prompt !== "job 1") lastOtherAt = now;
    return prompt === "job 1" && !isProbe && now < lastOtherAt + 55_000 ? limited : undefined;
  };
  const { failures, served } = await simulate({ calls: 40, concurrency: 2, latencyMs: 20_000, refuses });
  assert.deepEqual({ failures, served }, { failures: [], served: 40 });
});

test("a slow limit on requests that states no wait is not used up by probes", async () => {
  for (const status of [429, 503]) {
    const bucket = tokenBucket({ size: 1, perSecond: 0.05 });
    const faults: Fault[] = [(arrival) => bucket(arrival) && { kind: "too-wide", status }];
    const { failures, served, elapsedMs } = await simulate({ calls: 10, faults });
    assert.deepEqual({ failures, served }, { failures: [], served: 10 });
    assert.ok(elapsedMs < 10 * MINUTE, `${status}: it took ${elapsedMs} simulated ms`);
  }
});

test("a 429 that speaks of a quota ends a run only if it outlasts a minute, or nothing has been served", async () => {
  const overQuota = sorted(429, openai("Allocated quota exceeded", "insufficient_quota"));
  for (const [from, to, kind, withinMs] of [
    [2500, 2500 + MINUTE, undefined, 2 * MINUTE],
    [2500, Infinity, "quota", 2 * MINUTE],
    [0, Infinity, "quota", 1000],
  ] as const) {
    const refuses = (_request, now) => (now >= from && now < to ? overQuota : undefined);
    const { error, served, elapsedMs } = await simulate({ calls: 30, concurrency: 4, refuses });
    assert.deepEqual([error?.kind, served === 30, elapsedMs < withinMs], [kind, !kind, true], `from ${from} to ${to}`);
  }
});

test("three processes share a provider that takes four requests, though the first has filled it", async () => {
  const job = { calls: 120, turns: 3, latencyMs: 2000, processes: 3, staggerMs: 7000, waitMs: 30_000 };
  const { error, failures, log, elapsedMs, refusedShare } = await simulate({ ...job, faults: [widthLimit(4)] });
  assert.deepEqual({ error, failures }, { error: undefined, failures: [] });
  const thirdServedAt = log.find(({ request, trouble }) => request.prompt === "job 3" && !trouble).at;
  const figures = { thirdServedAt, slowdown: elapsedMs / (90 * job.latencyMs), refusedShare };
  assert.ok(thirdServedAt < 30_000 && figures.slowdown < 1.25 && refusedShare < 0.2, JSON.stringify(figures));
});

test("a bad key ends a run at once, after one probe", async () => {
  for (const status of [401, 403]) {
    const { error, log, elapsedMs } = await simulate({ calls: 200, refuses: () => sorted(status, "") });
    const probes = log.filter(({ request }) => request.isProbe).length;
    assert.deepEqual([error.kind, log.length, probes, elapsedMs < 200], ["auth", 17, 1, true]);
  }
});
