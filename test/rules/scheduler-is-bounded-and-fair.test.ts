import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as tick } from "node:timers/promises";
import * as fc from "fast-check";
import { systemClock } from "../../runtime/common/clock.ts";
import { backoffMs } from "../../runtime/engine/call/retry.ts";
import { Scheduler, type Slot } from "../../runtime/engine/wait/scheduler.ts";
import { Slots } from "../../runtime/engine/wait/slots.ts";

const step = fc.record({
  act: fc.constantFrom("ask", "ask", "ask", "release", "release", "pause"),
  which: fc.nat(1000),
  priority: fc.nat(2),
});
const size = fc.integer({ min: 1, max: 5 });

test("slots stay within both limits, are never left idle, and go to the run with the fewest, by priority", async () => {
  const steps = fc.array(step, { maxLength: 80, size: "max" });
  const property = fc.asyncProperty(fc.tuple(size, size, size), size, steps, async (limits, global, steps) => {
    const scheduler = new Scheduler();
    scheduler.setLimit(global);
    const runs = limits.map((limit) => ({ limit, lane: scheduler.openLane(limit), isPaused: false }));
    type Run = (typeof runs)[number];
    const calls: { run: Run; priority: number; slot: Slot; isSeated: boolean }[] = [];
    const seated = (run?: Run) => calls.filter((call) => call.isSeated && (!run || call.run === run)).length;
    const waiting = (run: Run) => calls.filter((call) => !call.isSeated && call.run === run);
    const couldStart = (run: Run) => !run.isPaused && seated(run) < run.limit && waiting(run).length > 0;
    const granted: (typeof calls)[number][] = [];

    for (const { act, which, priority } of steps) {
      const run = runs[which % runs.length];
      if (act === "release") calls.splice(which % (calls.length || 1), 1)[0]?.slot.release();
      else if (act === "pause") {
        run.isPaused = !run.isPaused;
        run.lane.setPaused(run.isPaused);
      } else {
        const call = { run, priority, slot: run.lane.acquire(priority), isSeated: false };
        calls.push(call);
        void call.slot.granted.then((isOurs) => isOurs && granted.push(call));
      }
      await tick();
      for (const call of granted.splice(0)) {
        assert.ok(couldStart(call.run) && seated() < global);
        assert.equal(seated(call.run), Math.min(...runs.filter(couldStart).map(seated)));
        assert.equal(call, waiting(call.run).sort((a, b) => b.priority - a.priority)[0]);
        call.isSeated = true;
      }
      assert.ok(seated() === global || !runs.some(couldStart));
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 200 });
});

test("new calls wait while too many back off, and start when those are stopped in their wait", async () => {
  const lane = new Scheduler().openLane(1);
  const away = [1, 2, 3].map(() => new Slots([lane]));
  for (const slots of away) {
    await slots.take(0);
    void slots.stepAside(systemClock, 600_000);
  }
  void new Slots([lane]).take(0);
  assert.equal(lane.active, 0);
  for (const slots of away) slots.release();
  await tick();
  assert.equal(lane.active, 1);
});

test("a call that comes back from a backoff goes on even in a paused run", async () => {
  const lane = new Scheduler().openLane(1);
  const slots = new Slots([lane]);
  await slots.take(0);
  lane.setPaused(true);
  const newCall = lane.acquire(9);
  await slots.stepAside(systemClock, 1);
  newCall.release();
  assert.deepEqual([await newCall.granted, lane.active], [false, 1]);
});

test("a backoff doubles within its jitter up to maxDelayMs", () => {
  const policy = { maxAttempts: 10, baseDelayMs: 500, maxDelayMs: 30_000, jitter: 0.2 };
  const waits = (failures: number) => [0, 1].map((chance) => backoffMs(policy, failures, chance));
  assert.deepEqual([waits(1), waits(3), waits(9)].flat(), [400, 600, 1600, 2400, 30_000, 30_000]);
});
