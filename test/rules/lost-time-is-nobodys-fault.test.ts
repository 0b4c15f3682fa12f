import assert from "node:assert/strict";
import { test } from "node:test";
import { Deadline } from "../../runtime/common/deadline.ts";
import { isTooSlow, runWithin } from "../../runtime/common/time-limit.ts";
import { MAX_TIMER_MS, RunClock } from "../../runtime/engine/traffic/clock.ts";

function mockTime(t) {
  let now = 0;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(performance, "now", () => now);
  const onMissed = t.mock.fn();
  return {
    onMissed,
    /** No timer rings before all of it has passed, as in a suspended process. Gives whether the limit is missed. */
    pass(ms: number) {
      now += ms;
      t.mock.timers.tick(ms);
      return onMissed.mock.callCount() > 0;
    },
  };
}

function deadlineOf(t, limitMs: number) {
  const { onMissed, pass } = mockTime(t);
  return { deadline: new Deadline(limitMs, onMissed), pass };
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
    const { onMissed, pass } = mockTime(t);
    new RunClock().after(60_000, onMissed);
    happen(pass);
    assert.equal(secondsLeft(pass), left);
  });
}

test("a pause that comes right after a suspension does not count that either", (t) => {
  const { onMissed, pass } = mockTime(t);
  const clock = new RunClock();
  setTimeout(() => clock.hold("pause", true), 1);
  clock.after(60_000, onMissed);
  pass(3_600_000);
  assert.equal(secondsLeft(pass), Infinity);
  clock.hold("pause", false);
  assert.equal(secondsLeft(pass), 58);
});

test("a time limit longer than Node's longest timer does not ring early", (t) => {
  const { onMissed, pass } = mockTime(t);
  new RunClock().after(MAX_TIMER_MS + 1000, onMissed);
  assert.equal(secondsLeft(pass), Infinity);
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
