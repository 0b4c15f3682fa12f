import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { planLaunch } from "../../runtime/engine/launch/plan.ts";
import { parseScript, readScript } from "../../runtime/script/parse.ts";
import { TestEngine } from "../support/engine.ts";

const ceiling = {
  permissions: { write: true, shell: true, network: true },
  shellMode: "sandboxed",
  networkAllowlist: ["*"],
};

async function mistakesOf(engine: TestEngine, source, request = {}) {
  const launch = { by: "person", script: source, caps: {}, skipsMissingArgs: true, ...request } as const;
  const { warnings } = await planLaunch(launch, engine.host.environmentIn(engine.project));
  return warnings.filter((warning) => /:\d+:\d+: |more mistake/.test(warning));
}

/** No workspace is needed in place, so the project need be no repository. */
const checker = (t) => {
  const engine = new TestEngine(t, { ceiling: { ...ceiling, allowInPlace: true } });
  const check = (body: string, pi = {}, request = {}) =>
    mistakesOf(engine, parseScript(script(body, { pi }), "test.js"), { inPlace: true, ...request });
  return { engine, check };
};

test("a typo that no run could get past is refused before anybody is asked or paid", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  await assert.rejects(engine.start('const results = await agent("a")\nreturn resuts'), {
    kind: "invalid_script",
    message: /^test\.js:3:8: resuts is not defined\. Did you mean "results"\?/,
  });
  assert.deepEqual([...engine.questions, ...engine.requests], []);
});

test("a typo that a run may miss is shown at approval and in the outcome, and the script runs", async (t) => {
  const engine = new TestEngine(t, { isAttended: true });
  const { status, warnings } = await engine.run('if (args) await glob("*")\nreturn 1');
  assert.equal(status, "completed");
  assert.match(warnings.join(), /^test\.js:2:17: glob is not defined\. .*agent\.files/);
  assert.deepEqual(engine.questions[0].plan.warnings, warnings);
});

test("a child's mistakes are warnings, and a global that it shares with its parent is none", async (t) => {
  const { engine, check } = checker(t);
  engine.save(".pi/workflows/child.js", "return shared", { name: "child" });
  assert.match((await check('return workflow("child")')).join(), /child\.js:2:8: shared is not defined/);
  assert.deepEqual(await check('globalThis.shared = 1; return workflow("child")'), []);
});

test("many mistakes make few warnings", async (t) => {
  const names = Array.from({ length: 500 }, (_, index) => `name${index}`);
  const warnings = await checker(t).check(`if (args) log(${names})`);
  assert.deepEqual(warnings.slice(8), ["test.js has 492 more mistakes."]);
});

test("a sketch of a schema is spelt out, and a real schema is left alone", async (t) => {
  const { check } = checker(t);
  const withSchema = async (schema: unknown) =>
    (await check(`agent("a", { schema: ${JSON.stringify(schema)} })`)).join();
  const [text, texts] = [{ type: "string" }, { type: "array", items: { type: "string" } }];
  const objectOf = (properties: object) => ({ type: "object", properties, required: Object.keys(properties) });
  for (const [sketch, meant] of [
    [{ files: "string[]" }, objectOf({ files: texts })],
    [{ files: ["string"] }, objectOf({ files: texts })],
    [{ title: "string", line: "number" }, objectOf({ title: text, line: { type: "number" } })],
    [{ summary: "what you found" }, objectOf({ summary: text })],
    [{ type: "object", files: texts }, objectOf({ files: texts })],
    [{ type: "array", items: { path: "string" } }, objectOf({ path: text })],
    [objectOf({ files: "string[]" }), texts],
  ]) {
    const warning = await withSchema(sketch);
    assert.match(warning, /^test\.js:2:1: In schema, /, JSON.stringify(sketch));
    assert.ok(warning.endsWith(`Write ${JSON.stringify(meant)}.`), warning);
    assert.equal(await withSchema(meant), "", "the fix is warned of");
  }
  for (const schema of [
    {},
    { description: "Anything" },
    { minLength: 1, nullable: true },
    { type: "string", example: "string", default: "string", "x-kind": "string" },
    { ...objectOf({ type: text, files: true }), propertyOrdering: ["type", "files"] },
    { $ref: "#/definitions/a", definitions: { a: text } },
  ])
    assert.equal(await withSchema(schema), "", JSON.stringify(schema));
  assert.match((await check("return 1", { inputSchema: { dir: "string" } })).join(), /:1:\d+: In inputSchema, /);
});

test("a permission is called unused only if the source shows every call's tools", async (t) => {
  const { check } = checker(t);
  const permissions = { write: true, shell: true, network: true };
  const unusedIn = async (body: string, request = {}) =>
    (await check(body, { permissions }, request)).map((warning) => /uses the (\w+) permission/.exec(warning)[1]).join();
  for (const [body, unused] of Object.entries({
    'agent("fix it"); agent.files("*"); [].map(agent.read)': "write,shell,network",
    'agent("a", { tools: ["Edit"], model: args })': "shell,network",
    'const options = { tools: ["fetch_content"] }; agent("a", options)': "write,shell",
    'agent("a", { tools: ["Bash(git diff:*)"] })': "",
    'agent("a", { gate: "npm test" })': "",
    'agent.exec(["npm", "test"])': "",
    "args.map(agent.exec)": "",
    'agent("a", { tools: args })': "",
    'agent("a", { agentType: args })': "",
    'agent("a", { ...args })': "",
    "agent(...args)": "",
    "agent.apply(null, args)": "",
    "const ask = agent": "",
    "workflow(args)": "",
  }))
    assert.equal(await unusedIn(body), unused, body);
  assert.equal(await unusedIn('agent("a")', { tools: ["edit"] }), "shell,network", "with --tools edit");
});

test("no script that comes with the package or its tests has a mistake", async (t) => {
  const { engine } = checker(t);
  engine.settings = { modelAliases: { haiku: "test/small", sonnet: "test/main", opus: "test/main" } };
  const paths = globSync("{workflows,test/fixtures}/**/*.js", { cwd: PACKAGE_ROOT });
  assert.ok(paths.length >= 20, `${paths.length} scripts`);
  for (const path of paths)
    assert.deepEqual(await mistakesOf(engine, readScript(join(PACKAGE_ROOT, path)), { inPlace: true }), [], path);
});
