import assert from "node:assert/strict";
import { test } from "node:test";
import { systemClock } from "../../runtime/common/clock.ts";
import { Deadline } from "../../runtime/common/deadline.ts";
import { isTooSlow, runWithin } from "../../runtime/common/time-limit.ts";
import { Stopwatch } from "../../runtime/engine/wait/stopwatch.ts";
import { ManualClock } from "../support/time.ts";

function mockTime(t) {
  const clock = new ManualClock();
  const onMissed = t.mock.fn();
  return {
    clock,
    onMissed,
    /** No timer rings before all of it has passed, as in a suspended process. Gives whether the limit is missed. */
    pass(ms: number) {
      clock.freeze(ms);
      clock.skip(0);
      return onMissed.mock.callCount() > 0;
    },
  };
}

function deadlineOf(t, limitMs: number) {
  const { clock, onMissed, pass } = mockTime(t);
  return { deadline: new Deadline(limitMs, onMissed, clock), pass };
}

for (const [stoodStillMs, givenBackMs] of [
  [1300, 300],
  [3_600_000, 1000],
]) {
  test(`a deadline of a second, after ${stoodStillMs} ms in which nothing ran, waits ${givenBackMs} ms more`, (t) => {
    const { pass } = deadlineOf(t, 1000);
    assert.deepEqual([stoodStillMs, givenBackMs - 1, 1].map(pass), [false, false, true]);
  });
}

test("a deadline that rings on time is missed at once", (t) => {
  assert.deepEqual([999, 1].map(deadlineOf(t, 1000).pass), [false, true]);
});

test("a deadline can be cancelled in the time that it was given back", (t) => {
  const { deadline, pass } = deadlineOf(t, 1000);
  pass(5000);
  deadline.cancel();
  assert.equal(pass(5000), false);
});

/** The seconds that it still takes, up to a hundred. */
const secondsLeft = (pass) => Array.from({ length: 100 }).findIndex(() => pass(1000)) + 1 || Infinity;

for (const [what, happen, left] of [
  ["nothing", () => {}, 60],
  ["a timer that is half a second late", (pass) => [1500, 1500].map(pass), 57],
  ["an hour of suspension", (pass) => pass(3_600_000), 58],
] as const) {
  test(`after ${what}, a time limit of a minute has ${left} seconds left`, (t) => {
    const { clock, onMissed, pass } = mockTime(t);
    new Stopwatch(clock).after(60_000, onMissed);
    happen(pass);
    assert.equal(secondsLeft(pass), left);
  });
}

test("a pause that comes right after a suspension does not count that either", (t) => {
  const { clock, onMissed, pass } = mockTime(t);
  const stopwatch = new Stopwatch(clock);
  clock.after(1, () => stopwatch.setRunning(false));
  stopwatch.after(60_000, onMissed);
  pass(3_600_000);
  assert.equal(secondsLeft(pass), Infinity);
  stopwatch.setRunning(true);
  assert.equal(secondsLeft(pass), 58);
});

test("the system's clock does not ring early after a very long time, nor late after the machine has slept", (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const now = t.mock.method(Date, "now", () => 0);
  const ring = t.mock.fn();
  systemClock.after(2 ** 32, ring);
  t.mock.timers.tick(60_000);
  assert.equal(ring.mock.callCount(), 0);
  now.mock.mockImplementation(() => 2 ** 32);
  for (const ms of [30_000, 1]) t.mock.timers.tick(ms);
  assert.equal(ring.mock.callCount(), 1);
});

test("work that was held up without computing is repeated, and work that computes is too slow", (t) => {
  let tries = 0;
  const heldUpOnce = () => {
    if (++tries === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    return "done";
  };
  // The other threads of this process would count.
  const idle = t.mock.method(process, "cpuUsage", () => ({ user: 0, system: 0 }));
  assert.equal(runWithin(50, heldUpOnce), "done");
  idle.mock.restore();
  assert.throws(() => runWithin(100, () => /(a+)+$/.test(`${"a".repeat(60)}b`)), isTooSlow);
});
