import assert from "node:assert/strict";
import { test } from "node:test";
import { Deadline } from "../../runtime/common/deadline.ts";
import { isTooSlow, runWithin } from "../../runtime/common/time-limit.ts";

function deadlineOf(t, limitMs: number) {
  let now = 0;
  t.mock.timers.enable({ apis: ["setTimeout"] });
  t.mock.method(performance, "now", () => now);
  const onMissed = t.mock.fn();
  return {
    deadline: new Deadline(limitMs, onMissed),
    /** No timer rings before all of it has passed, as in a suspended process. Gives whether the deadline is missed. */
    pass(ms: number) {
      now += ms;
      t.mock.timers.tick(ms);
      return onMissed.mock.callCount() > 0;
    },
  };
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
