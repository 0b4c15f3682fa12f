import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { getQuickJS } from "quickjs-emscripten";
import { play } from "../support/play.ts";

const lostIn = (messages: any[]) => messages.filter(({ type }) => type === "dropped").map(({ error }) => error);

/** Ways to define an async function with these parameters and this body, and to leave it in `f`. */
const DEFINITIONS: Record<string, (params: string, body: string) => string> = {
  declaration: (params, body) => `async function check(${params}) { ${body} } const f = check`,
  hoisted: (params, body) => `const f = check; async /* ( */ function check (${params}) { ${body} }`,
  "in a switch": (params, body) =>
    `let f; switch (1) { case 0: async function check(${params}) { ${body} } case 1: f = check }`,
  expression: (params, body) => `const f = async function (${params}) { ${body} }`,
  "named expression": (params, body) => `const f = async function inner(${params}) { ${body} }`,
  arrow: (params, body) => `const f = async (${params}) => { ${body} }\n(() => {})()`,
  "short arrow": (params, body) => `const f = async (${params}) => (async () => { ${body} })()`,
  "default value": (params, body) => `const { f = async (${params}) => { ${body} } } = {}`,
  "made by a function": (params, body) => `const f = (() => async (${params}) => { ${body} })()`,
  method: (params, body) => `const f = { async check(${params}) /* ) */ { ${body} } }.check`,
  "computed method": (params, body) => `const f = { async ["che" + "ck"](${params}) { ${body} } }.check`,
  "method named async": (params, body) => `const f = class { static async async(${params}) { ${body} } }.async`,
  "method after a field": (params, body) => `const f = new (class { x = 1\nasync ["in"](${params}) { ${body} } })().in`,
  "private method": (params, body) =>
    `const f = new (class { async #check(${params}) { ${body} } f = this.#check })().f`,
  field: (params, body) => `const f = new (class { check = async (${params}) => { ${body} }\n["other"] = 1 })().check`,
};

const PARAMETERS = ["", "a", "a, { b } = {}, c,", "a, ...rest", "a = FAIL"];
const BODIES = [
  "FAIL",
  "STEP; await 0; STEP; FAIL",
  "await agent(ID); STEP; FAIL",
  "STEP; return Promise.resolve().then(() => FAIL)",
  "try { await Promise.reject(0) } catch { STEP } finally { FAIL }",
];

const DROPS = [
  "f()",
  "for (const job of [f]) job()",
  "[undefined].forEach(f)",
  "new Map([[0, undefined]]).forEach(f)",
  "await [undefined].map(f)",
  "f.call(null)",
  "f.bind(null)?.()",
  "Reflect.apply(f, null, [])",
  "Object.defineProperty({}, 'x', { get: f }).x",
  "f().then(() => STEP)",
  "Promise.resolve(f())",
  "(({ all }) => all.call(Promise, [f()]))(Promise)",
  "new Promise((resolve) => resolve(f()))",
  "(async function* () { yield f() })().next()",
];
const HANDLES = [
  "try { await f() } catch { STEP }",
  "f().catch(() => STEP)",
  "await Promise.allSettled([f()])",
  "const kept = f(); await agent(ID); await kept.then(undefined, () => STEP)",
  "try { for await (const _ of (async function* () { yield* (async function* () { yield f() })() })()); } catch { STEP }",
];

const cases = fc.array(
  fc.record({
    definition: fc.constantFrom(...Object.keys(DEFINITIONS)),
    params: fc.constantFrom(...PARAMETERS),
    body: fc.constantFrom(...BODIES),
    use: fc.constantFrom(...DROPS, ...HANDLES),
  }),
  { minLength: 60, maxLength: 60 },
);

/** All cases run side by side. Each notes its steps, and what can be seen of its function. */
function sourceOf(drawn): string {
  let step = 0;
  const lines = drawn.map(({ definition, params, body, use }, id) =>
    `(async () => { ${DEFINITIONS[definition](params, body)}; trace.push([f.name, f.length, String(f)]); ${use}; STEP })(),`
      .replaceAll("FAIL", `(() => { throw new Error("case ${id}") })()`)
      .replaceAll("ID", `"${id}"`)
      .replaceAll("STEP", () => `trace.push(${step++})`),
  );
  return `const trace = []; await Promise.all([\n${lines.join("\n")}\n]); await agent("last"); return trace`;
}

/** The trace of the source as it was written, in a QuickJS that watches nothing. Agents answer in turn. */
async function traceWhenUnwatched(source: string) {
  const vm = (await getQuickJS()).newContext();
  const run = (code: string) => {
    const value = vm.unwrapResult(vm.evalCode(code)).consume(vm.dump);
    vm.runtime.executePendingJobs();
    return value;
  };
  // The first line is the sandbox's too: it makes `await` go through `then`.
  run(`Promise.prototype.constructor = undefined;
    var result, waiting = [], agent = () => new Promise((resolve) => waiting.push(resolve));
    void (async function () { "use strict"; ${source} })().then((trace) => { result = JSON.stringify(trace) })`);
  while (!run("result")) run("waiting.shift()()");
  const trace = JSON.parse(run("result"));
  vm.dispose();
  return trace;
}

test("however an async function is defined and called, what it throws is reported at its line unless handled", async () => {
  const property = fc.asyncProperty(cases, async (drawn) => {
    const source = sourceOf(drawn);
    const { messages, error } = await play(source);
    assert.equal(error, undefined);
    const reported = lostIn(messages).map(({ message, stack }) => {
      // Line 1 is meta.
      const line = source.split("\n")[Number(/test\.js:(\d+)/.exec(stack)?.[1]) - 2];
      assert.ok(line.includes(`"${message}"`), `${message} is not thrown in: ${line}`);
      return message;
    });
    const dropped = drawn.flatMap(({ use }, id) => (DROPS.includes(use) ? `case ${id}` : []));
    assert.deepEqual(reported.sort(), dropped.sort());
  });
  await fc.assert(property, { seed: 5, numRuns: 4, endOnFailure: true });
});

test("watching changes neither the order of a script's steps nor a function's name, length or text", async () => {
  const property = fc.asyncProperty(cases, async (drawn) => {
    const source = sourceOf(drawn);
    assert.deepEqual((await play(source)).value, await traceWhenUnwatched(source));
  });
  await fc.assert(property, { seed: 6, numRuns: 3, endOnFailure: true });
});

test("a watched function keeps its this, arguments, super and own name", async () => {
  const { value, error } = await play(`
    class Base { async who() { return "base" } }
    class Child extends Base { async who() { return [await super.who(), this.tag, arguments.length] } tag = "child" }
    class Deferred extends Promise {}
    async function count(n) { return n === 0 ? arguments.length : count(n - 1, "x") }
    const outer = function () { return (async () => [this, ...arguments])() }
    async () => {}
    function holder() { return { async inner() {}, arrow: async function named() {} } }
    return {
      method: await new Child().who(1, 2),
      recursive: await count(3),
      arrow: await outer.call("self", 1),
      subclass: await new Deferred((resolve) => resolve(1)).then((n) => n + 1),
      isPromise: count(0) instanceof Promise,
      nestedText: String(holder),
    }`);
  assert.equal(error, undefined);
  assert.deepEqual(value, {
    method: ["base", "child", 2],
    recursive: 2,
    arrow: ["self", 1],
    subclass: 2,
    isPromise: true,
    nestedText: "function holder() { return { async inner() {}, arrow: async function named() {} } }",
  });
});

test("a recursive call and a renamed combinator are watched too", async () => {
  const { messages } = await play(`
    await (async function again(n) { if (n === 0) throw new Error("inner"); again(n - 1) })(1);
    for (const fanOut of [parallel]) fanOut(7)`);
  const reported = lostIn(messages).map(({ message }) => message);
  assert.deepEqual(reported, ["inner", "TypeError: parallel() takes an array first, but got 7."]);
});

test("async calls go as deep as they did unwatched", async () => {
  const { value } = await play("const down = async (n) => (n === 0 ? 'bottom' : down(n - 1)); return down(2700)");
  assert.equal(value, "bottom");
});

test("a script's own error is no sandbox limit, whatever it says", async () => {
  const { error } = await play('throw new Error("stack overflow")');
  assert.equal(error.kind, undefined);
  assert.equal(error.message, "stack overflow");
});
