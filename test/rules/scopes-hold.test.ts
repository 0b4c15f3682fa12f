import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { play } from "../support/play.ts";

const HELPERS = `
const memo = new Map();
const memoised = (key, make) => (memo.has(key) ? memo : memo.set(key, make())).get(key);
let free = 1;
const waiters = [];
async function limited(work) {
  if (free > 0) free--;
  else await new Promise((resolve) => waiters.push(resolve));
  try { return await work(); } finally { waiters.length > 0 ? waiters.shift()() : free++; }
}
async function helper(prompt) { await null; return agent(prompt); }
async function* stream(prompt) { yield await agent(prompt); await 0; yield agent(prompt); }
`;

/** Ways to wait. `p` is a prompt that names the phase in which its call must be. */
const WAITS = [
  (p) => `await agent(${p})`,
  () => "await 1",
  (p) => `await helper(${p})`,
  (p) => `await memoised(1, () => agent(${p}))`,
  (p) => `await memoised(2, () => helper(${p})).then(() => agent(${p}))`,
  (p) => `await limited(() => agent(${p}))`,
  (p) => `await agent(${p}).finally(() => agent(${p}))`,
  (p) => `await Promise.all([memoised(1, () => agent(${p})), helper(${p})])`,
  (p) => `await Promise.race([memoised(2, () => agent(${p})), agent(${p})])`,
  (p) => `await Promise.reject(1).catch(() => agent(${p}))`,
  (p) => `try { await memoised(3, () => agent(${p}).then(() => { throw 1 })) } catch { await agent(${p}) }`,
  (p) => `for await (const _ of stream(${p})) await agent(${p})`,
  (p) => `for await (const _ of [memoised(1, () => agent(${p}))]) await agent(${p})`,
  (p) => `await { then(resolve) { resolve(agent(${p})) } }`,
];

const { block } = fc.letrec((tie) => ({
  block: fc.array(tie("step"), { minLength: 1, maxLength: 3 }),
  step: fc.oneof(
    { maxDepth: 3, depthIdentifier: "step" },
    { weight: 3, arbitrary: fc.record({ wait: fc.nat(WAITS.length - 1) }) },
    { weight: 1, arbitrary: fc.constant({ mark: true }) },
    {
      weight: 3,
      arbitrary: fc.record({
        fork: fc.constantFrom("phases", "parallel", "pipeline"),
        blocks: fc.array(tie("block"), { minLength: 2, maxLength: 3 }),
      }),
    },
  ),
}));

function sourceOf(steps, phase: string, fresh: () => string): string {
  const lines = steps.map(({ wait, mark, fork, blocks }) => {
    if (mark) {
      phase = fresh();
      return `phase("${phase}")`;
    }
    if (!fork) return WAITS[wait](`"${phase}"`);
    const thunks = blocks.map((inner) => {
      const title = fork === "phases" ? fresh() : phase;
      const thunk = `async () => { ${sourceOf(inner, title, fresh)} }`;
      return fork === "phases" ? `phase("${title}", ${thunk})` : thunk;
    });
    if (fork === "pipeline") return `await pipeline([${thunks}], (item) => helper("${phase}"), (_, item) => item())`;
    return `await ${fork === "phases" ? "Promise.all" : "parallel"}([${thunks}])`;
  });
  return [...lines, `await agent("${phase}");`].join(";\n");
}

test("whatever a script waits on, and in whatever order agents answer, each call is in its own phase", async () => {
  const programs = fc.array(block, { minLength: 12, maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(programs, fc.array(fc.nat(), { minLength: 50 }), async (blocks, choices) => {
      let serial = 0;
      const source = sourceOf([{ fork: "phases", blocks }], "top", () => `P${serial++}`);
      const pick = (open) => choices[serial++ % choices.length] % open;
      const { calls, messages, value, error } = await play(`${HELPERS} phase("top"); ${source} return "end"`, { pick });
      assert.deepEqual([error, value], [undefined, "end"]);
      assert.equal(
        messages.find(({ type }) => type === "dropped"),
        undefined,
      );
      assert.ok(calls.length > blocks.length);
      assert.deepEqual(
        calls.filter(({ prompt, place }) => prompt !== place.phase),
        [],
      );
    }),
    { seed: 7, numRuns: 6, endOnFailure: true },
  );
});

test("an item that shares a memoised call or a semaphore keeps its own branch and name", async () => {
  const { calls } = await play(
    `${HELPERS} await pipeline(["a", "b", "c"], async (item) => {
      await agent(item);
      await memoised(1, () => agent(item));
      await limited(() => agent(item));
      await agent(item);
    }, { key: (item) => item })`,
    { pick: (open) => open - 1 },
  );
  assert.equal(calls.length, 10);
  for (const { prompt, place } of calls) assert.deepEqual([place.item, place.branch], [prompt, " abc".indexOf(prompt)]);
});
