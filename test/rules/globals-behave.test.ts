import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { execa } from "execa";
import { play } from "../support/play.ts";

/** Evaluates expressions in one heap. Each gives its value, or the message of what it threw. */
async function evaluate(expressions: string[]) {
  const thunks = expressions.map((expression) => `async () => (${expression})`);
  const { value, error } = await play(`
    const results = [];
    for (const thunk of [${thunks.join(",\n")}]) results.push(await thunk().catch((error) => String(error)));
    return results`);
  assert.equal(error, undefined);
  return value;
}

async function check(rows: [string, unknown][]) {
  const results = await evaluate(rows.map(([expression]) => expression));
  for (const [index, [expression, expected]] of rows.entries()) {
    if (expected instanceof RegExp) assert.match(results[index], expected, expression);
    else assert.deepEqual(results[index], expected, expression);
  }
}

test("a script has no way out, no way to run text, no clock and no chance", () => {
  const absent = "process require fetch setTimeout setInterval eval Function WebAssembly std os bridge WeakRef Atomics";
  const makers = ["() => {}", "async () => {}", "function* () {}", "async function* () {}", "agent", "Object", "URL"];
  return check([
    ...absent.split(" ").map((name) => [`typeof ${name}`, "undefined"]),
    ...makers.map((maker) => [`(${maker}).constructor("return 1")`, /cannot run text as code/]),
    ...["Date.now()", "Date()", "new Date()", "new (new Date(0).constructor)()", "new (class extends Date {})()"].map(
      (call) => [call, /not available.*Pass the time in args/],
    ),
    ["new Intl.DateTimeFormat().format()", /not available.*Pass the time in args/],
    ["Math.random()", /Math\.random\(\) is not available.* in args/],
  ] as any);
});

test("everyday JavaScript gives what it gives in Node", async () => {
  const expressions = [
    "Promise.resolve(1).finally(() => 2)",
    "Promise.reject(new Error('kept')).finally(() => 2)",
    "Promise.resolve(1).finally(() => Promise.reject(new Error('replaced')))",
    "Promise.resolve(1).finally()",
    "Promise.allSettled([Promise.reject(1), 2])",
    "Promise.any([Promise.reject(1), 2])",
    "(async () => {})() instanceof Promise",
    "Array.fromAsync([Promise.resolve(1), 2], (n, i) => n + i)",
    "['b', 'A', 'a', 'B', 'é', 'f', '_x', 'src/a-b', 'src/a/b'].sort((a, b) => a.localeCompare(b))",
    "['T10', 'T9'].sort((a, b) => a.localeCompare(b, undefined, { numeric: true }))",
    "[(1234567.891).toLocaleString('en-US'), (0.25).toLocaleString('de', { style: 'percent' }), NaN.toLocaleString('en')]",
    "new Date('2026-01-02T23:00Z').toLocaleDateString('en-GB', { dateStyle: 'long', timeZone: 'Asia/Tokyo' })",
    "[new Date(0).toISOString(), Date.parse('2026-01-02'), Date.UTC(2026, 0), new Date(0) instanceof Date]",
    "new Date(2026, 0, 5).toLocaleString('en-US')",
    "[new Intl.NumberFormat('en', { notation: 'compact' }).format(12345), [NaN, 2n ** 70n].map(Intl.NumberFormat('de').format)]",
    "['T10', 'T9'].sort(new Intl.Collator('en', { numeric: true }).compare)",
    "[new Intl.ListFormat('en').format(new Set('abc')), new Intl.PluralRules('en').select(1)]",
    "[new Intl.RelativeTimeFormat('en').format(-1, 'day'), new Intl.DateTimeFormat('en-CA').formatToParts(new Date(0))]",
    "[...new Intl.Segmenter().segment('e\\u0301👍🏽')].map(({ segment, index }) => [segment, index])",
    "(([first]) => [first, [1, 2].values().map(String).take(1).toArray()])(new Set([1, 2]).keys().filter(Boolean))",
    "[/(b)(c)?/.test('ab') && RegExp.$1, RegExp.$2]",
    "Object.groupBy([1, 2, 3].toReversed(), (n) => (n % 2 ? 'odd' : 'even'))",
    "[...new Set([1, 2]).difference(new Set([2]))]",
    "/(?<=#)(?<word>\\p{L}+)/u.exec('#été').groups.word",
    "((u) => [u.hostname, u.pathname, u.searchParams.get('q'), u.origin])(new URL('../b?q=a+b', 'HTTPS://www.X.org:443/a/'))",
    "((u) => (u.searchParams.delete('utm'), (u.hash = ''), u))(new URL('https://x.org/?utm=1&a=2#top'))",
    "[URL.canParse('nope'), String(new URLSearchParams({ a: 'b c' }))]",
    "((a) => ((a.self = a), ((b) => [b !== a, b.self === b, b.map.get(1)])(structuredClone(a))))({ map: new Map([[1, [2]]]) })",
  ];
  const inNode = expressions.map((expression) =>
    new Function(`return (async () => (${expression}))().catch(String)`)(),
  );
  assert.deepEqual(await evaluate(expressions), JSON.parse(JSON.stringify(await Promise.all(inNode))));
});

test("combinators keep order, turn a throw into null, and refuse a shape that would skip the work", () =>
  check([
    ["parallel([() => agent('a'), () => { throw 1 }, agent('b'), 4])", ["a", null, "b", 4]],
    ["[await parallel([]), await pipeline([], agent)]", [[], []]],
    ["pipeline(['x', 'y'], (...all) => all.join(), (...all) => all.join('|'))", ["x,x,0|x|0", "y,y,1|y|1"]],
    ["pipeline([1, 2], (n) => { if (n === 1) throw 1; return null }, (previous) => [previous])", [null, null]],
    ["pipeline([null, undefined, 0], (n) => n, (n) => [typeof n])", [null, ["undefined"], ["number"]]],
    ["pipeline(new Set(['a']), agent)", ["a"]],
    ["phase({ title: 'A' }, () => agent('a'))", "a"],
    ["parallel(['a'], (item) => agent(item))", /use pipeline\(\)/],
    ["pipeline(null, agent)", /got null\. An agent that fails gives null/],
    ["pipeline(agent('a'), agent)", /got a promise: await it/],
    ["pipeline([1], agent('a'))", /stage 1 must be a function/],
    ["parallel([], { concurrency: 0 })", /concurrency must be a number from 1 up/],
    ["parallel(Array(4097).fill(1))", /4097 items, and the limit is 4096/],
    ["(function deep() { return phase('A', deep) })()", /nested more than 16 deep/],
  ]));

test("a rejection is reported once if nothing ever awaits it, and never if something does", async () => {
  const { messages, value } = await play(`
    async function fail(why) { await agent("p"); throw new Error(why) }
    const tasks = { start: async (why) => fail(why) }, relay = (why) => fail(why);
    fail("bare"); void(async () => { throw new Error("at once") })()
    tasks?.start("method"); relay("relayed");
    ["each"].forEach(async (why) => { throw new Error(why) }); await ["map"].map(fail);
    agent("p").then(() => fail("then")); Promise.all([fail("all")]); new Promise(async () => fail("executor"));
    const never = fail("kept"), later = fail("no: awaited later"), memo = [];
    const remember = () => (memo[0] = fail("no: remembered"));
    remember(); fail("no: caught").catch(() => {});
    await agent("p"); await agent("p");
    await Promise.allSettled([later, ...memo, ...["no: mapped"].map(fail)]);
    (async () => { for (let i = 0; i < 50; i++) await i; throw new Error("after the return") })();
    return "end"`);
  const reported = messages.filter(({ type }) => type === "dropped").map(({ error }) => error.message);
  const expected = "after the return,all,at once,bare,each,executor,kept,map,method,relayed,then";
  assert.deepEqual([value, reported.sort().join()], ["end", expected]);

  const stuck = await play('await new Promise((resolve) => agent("p").then((text) => resolve(text.a.b)))');
  assert.match(stuck.messages.at(-1).error.message, /TypeError/);
});

test("a pipeline has no barrier between stages, and concurrency holds items back", async () => {
  const stages = "(n) => agent('first ' + n), (_, n) => agent('second ' + n)";
  const { calls } = await play(`await pipeline([1, 2, 3], ${stages}, { concurrency: 2 })`, {
    pick: (open) => open - 1,
  });
  assert.deepEqual(
    calls.map(({ prompt }) => prompt),
    ["first 1", "first 2", "second 2", "first 3", "second 3", "second 1"],
  );
});

test("a result that JSON cannot hold is an error that names its path", async () => {
  for (const [body, message] of [
    ["return { items: [1, 2, Promise.resolve()] }", /result\.items\[2\] is a promise: await it/],
    ["const a = { b: {} }; a.b.c = a; return a", /result\.b\.c is a cycle/],
    ["return { 'a b': () => 1 }", /result\["a b"\] is a function/],
    ["return [1n]", /result\[0\] is a BigInt/],
    ["let a = []; for (let i = 0; i < 1e5; i++) a = [a]; return a", /result is nested more than 500 deep/],
    ["return 'x'.repeat(33 << 20)", /result is larger than 32 MiB/],
  ] as const) {
    assert.match((await play(body)).error.message, message);
  }
  const { value } = await play("return [undefined, new Set([1]), new Map([['a', 1]]), '\\0\\ud83d']");
  assert.deepEqual(value, [null, [1], { a: 1 }, "\0\ud83d"]);
});

test("the log takes any value, and stops at its limit with a warning", async () => {
  const { messages } = await play("console.error('a', { b: new Set([1]) }); for (let i = 0; i < 10_005; i++) log(i)");
  const logs = messages.filter(({ type }) => type === "log");
  assert.deepEqual([logs[0].level, logs[0].message, logs.length], ["error", 'a {"b":[1]}', 10_001]);
  assert.match(logs.at(-1).message, /The log is full/);
});

test("work that cannot be interrupted, or that catches its interrupt, still ends", async () => {
  for (const body of [
    "for (;;) try { await (async () => { for (;;); })() } catch {}",
    "return /(a+)+$/.test('a'.repeat(60) + 'b')",
  ]) {
    assert.match((await play(body, { limits: { turnMs: 200 } })).error.message, /computed for 0.2 seconds/);
  }
});

test("by default a script is ended after 10 seconds of computing", async (t) => {
  const readings = [0, 10_000_000];
  t.mock.method(Worker.prototype, "cpuUsage", async () => ({ user: readings.shift(), system: 0 }));
  const { error } = await play("while (true) {}");
  assert.equal(error.kind, "sandbox_limit");
  assert.match(error.message, /computed for 10 seconds without waiting/);
});

test("the time for which a script's process is stopped is no computing", async (t) => {
  const program = `import { play } from ${JSON.stringify(import.meta.resolve("../support/play.ts"))};
    const pick = () => (setTimeout(() => process.kill(process.pid, "SIGSTOP"), 5), console.log("stopping"), 0);
    const body = "await agent('p'); for (let i = 0; i < 1e6; i++); return 'done'";
    const { value, error } = await play(body, { pick, limits: { turnMs: 1000 } });
    console.log(value ?? error.message)`;
  const child = execa(process.execPath, ["--input-type=module", "--eval", program]);
  await once(child.stdout, "data");
  const waking = setInterval(() => child.kill("SIGCONT"), 1200);
  t.after(() => clearInterval(waking));
  assert.equal((await child).stdout, "stopping\ndone");
});

test("a long list takes no more of the heap than 4,096 items do", async () => {
  const body = `let open = 0, most = 0
    const task = async () => { most = Math.max(most, ++open); await agent("p"); open-- }
    return [(await parallel(Array(4200).fill(task))).length, most]`;
  assert.deepEqual((await play(body, { maxItems: 100_000 })).value, [4200, 4096]);
});
