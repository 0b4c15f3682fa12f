import assert from "node:assert/strict";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { failureOf, WorkflowError } from "../../runtime/common/errors.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { exitCodeOf } from "../../runtime/store/outcome.ts";
import { never, TestEngine, until } from "../support/engine.ts";

test("args are deeply frozen under meta.pi, and a script that parses them again still works", async (t) => {
  const engine = new TestEngine(t);
  const run = (body: string, args: unknown) => engine.run(body, { args, meta: { pi: { version: 1 } } });
  const body = "return { frozen: Object.isFrozen(args.a[0]), a: JSON.parse(args).a, global: globalThis.args === args }";
  assert.deepEqual((await run(body, { a: [{}] })).result, { frozen: true, a: [{}], global: true });
  const asText = await run("return { parsed: JSON.parse(args), text: `${args}` }", [1, 2]);
  assert.deepEqual(asText.result, { parsed: [1, 2], text: "1,2" });
  assert.match((await run("args.sort()", [2, 1])).error.message, /args, which is frozen/);
});

test("with no meta.pi, args is the script's own copy to change", async (t) => {
  const engine = new TestEngine(t);
  const child = engine.save("child.js", "args.files.push('c'); return args.files");
  const body = `args.files.sort(); args.limit ??= 1; return [await workflow({ scriptPath: ${JSON.stringify(child)} }, args), args]`;
  const args = { files: ["b", "a"] };
  assert.deepEqual((await engine.run(body, { args })).result, [["a", "b", "c"], { files: ["a", "b"], limit: 1 }]);
  assert.deepEqual(args, { files: ["b", "a"] });
});

for (const [call, kind] of Object.entries({
  '"p", { maxTurns: 0 }': "invalid_call",
  '"p", { tools: ["+grep"] }': "invalid_call",
  '"p", { tools: ["bash"] }': "policy_denied",
  '"p", { cwd: ".." }': "policy_denied",
  '"p", { schema: { type: "text" } }': "invalid_call",
  '""': "invalid_call",
  null: "invalid_call",
})) {
  test(`agent(${call}) rejects as ${kind}, and sends nothing`, async (t) => {
    const engine = new TestEngine(t);
    const { result } = await engine.run(`const given = [${call}]; return agent(...given).catch((error) => error.kind)`);
    assert.deepEqual({ result, prompts: engine.prompts }, { result: kind, prompts: [] });
  });
}

test("an empty option is none, and an unknown one warns once", async (t) => {
  const engine = new TestEngine(t);
  const { warnings } = await engine.run(`
    await agent("p", { ticket: 1, model: false, effort: "", isolation: null, label: ["odd"] });
    await agent("q", { ticket: 2 })`);
  assert.deepEqual(warnings, ['agent() has no option "ticket", so it is ignored.']);
  assert.deepEqual(engine.prompts, ["p", "q"]);
});

test('with onFailure "throw" a combinator starts no more items, and rethrows', async (t) => {
  const engine = new TestEngine(t);
  engine.provider = ({ prompt }) => (prompt === "b" ? { fault: { cause: "permanent" } } : undefined);
  const body = 'await pipeline(["a", "b", "c"], (item) => agent(item), { concurrency: 1 })';
  const { status, error } = await engine.run(body, { meta: { pi: { onFailure: "throw" } } });
  assert.deepEqual(
    { status, kind: error?.kind, line: error?.line, prompts: engine.prompts },
    { status: "failed", kind: "provider", line: 2, prompts: ["a", "b"] },
  );
});

test("a dropped item and a call left open are both reported", async (t) => {
  const engine = new TestEngine(t, { provider: never });
  const { failures, calls } = await engine.run('await parallel([() => null.x]);\nagent("forgotten")');
  assert.match(failures[0].message, /test\.js:2: TypeError/);
  assert.deepEqual({ label: failures[1].label, cancelled: calls.cancelled }, { label: "forgotten", cancelled: 1 });
});

for (const [how, body] of Object.entries({
  "ignores the null": 'await agent("bad")',
  "asks again with success": 'if (!(await agent("bad"))) await agent("good", { label: "bad" })',
  "catches a refused call": 'await agent(...["bad", { tools: ["bash"] }]).catch(() => {})',
  "catches a failed read": 'await agent.read("missing.txt", { label: "bad" }).catch(() => {})',
  "takes another call's answer": 'await Promise.any([agent("bad").then(Promise.reject), agent("good")])',
  "has a child that catches it": 'await workflow("./quiet.js")',
})) {
  test(`a failed call is in the outcome and the exit code, though the script ${how}`, async (t) => {
    const engine = new TestEngine(t);
    engine.provider = ({ prompt }) => (prompt === "bad" ? { fault: { cause: "permanent" } } : undefined);
    engine.save("quiet.js", 'await agent("bad").catch(() => {})', { pi: { onFailure: "throw" } });
    const outcome = await engine.run(`${body}; return "all is well"`);
    assert.deepEqual(
      { result: outcome.result, failed: outcome.failures.map(({ label }) => label), exitCode: exitCodeOf(outcome) },
      { result: "all is well", failed: ["bad"], exitCode: 3 },
    );
  });
}

test("a throw that nothing awaits is reported, in a child too", async (t) => {
  const engine = new TestEngine(t);
  engine.save("careless.js", 'async function main() { throw new Error("lost") }\nmain()');
  const { failures } = await engine.run('await workflow("./careless.js")');
  assert.equal(failures.length, 1);
  assert.match(failures[0].message, /careless\.js:2: lost/);
});

test("budget counts the output that has been delivered", async (t) => {
  const engine = new TestEngine(t, { provider: () => ({ usage: { output: 50 } }) });
  const body = `const before = String(budget.remaining()); await agent("p");
    return { total: budget.total, before, spent: budget.spent(), after: String(budget.remaining()) }`;
  assert.deepEqual((await engine.run(body)).result, { total: null, before: "Infinity", spent: 50, after: "Infinity" });
  const capped = await engine.run(body, { caps: { outputTokens: 9000 } });
  assert.deepEqual(capped.result, { total: 9000, before: "9000", spent: 50, after: "8950" });
});

for (const [body, message] of Object.entries({
  "await new Promise(() => {})": /a promise that nothing can settle/,
  "await new Promise((done) => setTimeout(done, 5))": /:2: .*'setTimeout' is not defined\. A script has no timers/,
})) {
  test(`${body} fails its run`, async (t) => {
    const { status, error } = await new TestEngine(t).run(body);
    assert.equal(status, "failed");
    assert.match(error.message, message);
  });
}

const saveChild = (engine: TestEngine, name: string, body: string, pi = {}) =>
  engine.save(`.pi/workflows/${name}.js`, body, { name, pi });

test("a grandchild, a missing child, wrong args and a child's error each reject, and are reported", async (t) => {
  const engine = new TestEngine(t);
  saveChild(engine, "middle", 'return workflow("strict", [])');
  saveChild(engine, "strict", "return 1", { inputSchema: { type: "array" } });
  saveChild(engine, "thrower", '\nthrow new Error("no luck")');
  const { result, failures } = await engine.run(`
    const calls = [workflow("middle"), workflow("gone"), workflow("strict", {}), workflow("thrower")];
    return Promise.all(calls.map((call) => call.catch((error) => error.message)))`);
  for (const [at, said] of [/cannot start another/, /no workflow "gone"/, /must be array/, /^no luck/].entries())
    assert.match(result[at], said);
  assert.equal(failures.length, 4);
  assert.match(failures.map(({ message }) => message).join("\n"), /thrower\.js:3: no luck/);
});

test("a child's limits narrow its parent's, and never widen them", async (t) => {
  const engine = new TestEngine(t);
  const three = 'return parallel([1, 2, 3].map((n) => () => agent("p" + n)))';
  saveChild(engine, "narrow", three, { maxAgents: 1 });
  saveChild(engine, "wide", three, { maxAgents: 50 });
  const body = 'return { narrow: await workflow("narrow"), wide: await workflow("wide") }';
  const { result } = await engine.run(body, { meta: { pi: { maxAgents: 3 } } });
  assert.deepEqual(result, { narrow: ["p1", null, null], wide: ["p1", "p2", null] });
});

test("a fault in a known child refuses the launch", async (t) => {
  const engine = new TestEngine(t);
  saveChild(engine, "faulty", 'await agent("p", { model: "nowhere" })');
  await assert.rejects(engine.run('await agent("first"); await workflow("faulty")'), /faulty\.js:2:7: No model/);
  assert.deepEqual(engine.prompts, []);
});

test("a fault of ours is journaled with where it happened, also below an error that wraps it", async (t) => {
  const engine = new TestEngine(t);
  engine.executor.start = function faultyStart() {
    return (undefined as any).attempt;
  };
  const outcome = await engine.run(`return agent("p")`);
  const stored = engine.journalOf(outcome).flatMap(({ error, failure }) => error ?? failure ?? []);
  assert.match(stored.find(({ kind }) => kind === "internal").stack, /^TypeError.*\n +at .*faultyStart/);

  const wrapped = (cause: Error) => failureOf(new WorkflowError("workspace", "Cannot copy.", { cause }));
  assert.match(wrapped(new TypeError("slip")).stack, /\nCaused by: TypeError: slip\n +at /);
  assert.deepEqual(wrapped(new Error("disk")), { kind: "workspace", message: "Cannot copy." });
});

test("a call's stallMs takes the place of the setting, and is no reason to pay again", async (t) => {
  const engine = new TestEngine(t, { provider: ({ tries }) => (tries === 1 ? never() : "done") });
  const body = (stallMs: string) => `return Promise.all([agent("quick", { stallMs: ${stallMs} }), agent("usual")])`;
  const run = await engine.start(body("90_000"));
  const skipUntil = (requests: number) =>
    until(() => engine.prompts.length >= requests || void engine.clock.skip(10_000));
  await until(() => engine.prompts.length === 2);
  await skipUntil(3);
  assert.deepEqual(engine.prompts, ["quick", "usual", "quick"]);
  await skipUntil(4);
  const { runId, result, warnings } = await run.done;
  assert.deepEqual([result, warnings], [["done", "done"], []]);
  for (const other of ["0", "Infinity"]) {
    const edited = parseScript(script(body(other)), "test.js");
    assert.equal((await (await engine.resume(runId, { script: edited })).done).calls.replayed, 2);
  }
});
