import assert from "node:assert/strict";
import { test } from "node:test";
import { play } from "../support/play.ts";

test("a script finds nothing of the one that had its thread before", async () => {
  await play(`globalThis.left = 1; Array.prototype.left = 2; agent("open").then(() => log("late")); return 1`);
  const { value, calls } = await play(`return [typeof left, typeof [].left, await agent("own")]`);
  assert.deepEqual(value, ["undefined", "undefined", "own"]);
  assert.equal(calls.length, 1, "calls made");
});

test("each script has its own limits, and the one after a runaway works", async () => {
  const long = `return (await agent("x".repeat(5000))).length`;
  assert.equal((await play(long)).value, 5000);
  assert.equal((await play(long, { limits: { valueBytes: 1000 } })).error?.kind, "sandbox_limit");
  assert.equal((await play("for (;;) {}", { limits: { turnMs: 20 } })).error?.kind, "sandbox_limit");
  assert.equal((await play(long)).value, 5000);
});
