import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { TAIL_LENGTH } from "../../runtime/agents/executor.ts";
import { isSameFailure } from "../../runtime/workspace/same-failure.ts";

const run = fc.record({ ms: fc.nat(99_999), worktree: fc.nat(40) });

function failed({ ms, worktree }, { line = 12, got = 3, passes = 1 } = {}) {
  const top = `/runs/a b/work/w${worktree}/tree`;
  const clock = new Date(ms * 1000).toISOString();
  const passed = Array.from({ length: passes }, (_, n) => `\x1b[32m✓\x1b[0m adds ${n}${ms % 2 ? ` (${ms} ms)` : ""}`);
  const ends = [`FAIL\tpkg\t${ms / 1000}s`, `(node:${ms}) Warning`];
  const lines = [
    ...passed,
    ...(ms % 3 ? ends : ends.reverse()),
    `expected 2, got ${got} at file://${top}/a.js:${line}:10`,
    `  duration_ms: ${ms / 7}`,
    `Start at ${clock.slice(11, 19)}, took ${ms > 60_000 ? "1m " : ""}${ms % 60}s, in /tmp/test-${ms}/x`,
    `log: _logs/${clock.replace(/[:.]/g, "_")}-debug-0.log`,
  ];
  return { top, output: `${lines.join("\n").slice(-TAIL_LENGTH)}\n(exit code 1)` };
}

test("a failure is the same at any time and in any worktree, and another line or value makes it another", async () => {
  await fc.assert(
    fc.property(run, run, fc.constantFrom(1, 900), (one, other, passes) => {
      const isSameWith = (change) => isSameFailure(failed(one, { passes }), failed(other, { passes, ...change }));
      assert.deepEqual(
        { unchanged: isSameWith({}), line: isSameWith({ line: 13 }), value: isSameWith({ got: 4 }) },
        { unchanged: true, line: false, value: false },
      );
    }),
    { seed: 1, numRuns: 30 },
  );
});
