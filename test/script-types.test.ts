import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, describe, it } from "node:test";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const tsc = fileURLToPath(new URL("bin/tsc", import.meta.resolve("typescript/package.json")));

const bundled = readdirSync(join(root, "workflows"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith(".js"))
  .map((path) => ({ name: join("workflows", path), source: readFileSync(join(root, "workflows", path), "utf8") }));

const skill = readFileSync(join(root, "workflows/skills/workflow-authoring/SKILL.md"), "utf8");
const documented = [...skill.matchAll(/^```js\r?\n(export const meta.*?)^```/gms)].map(([, source = ""], index) => ({
  name: `skill/block-${index + 1}.js`,
  source,
}));

const META = 'export const meta = { name: "probe", description: "A probe" };\n';
const SCHEMA = '{ type: "object", properties: { count: { type: "integer" } }, required: ["count"] }';

const language = {
  name: "language.js",
  source: `${META}
    const [text, number] = await parallel([() => agent("a"), Promise.resolve(1)], { concurrency: 2 });
    const staged = await pipeline(["a"], (item) => item.length, (n) => n > 0, (yes, item, i) => yes && item.at(i));
    const long = await pipeline([1], (n) => n, (n) => n, (n) => n, (n) => n, { key: (n) => n.toFixed() });
    const maybe = await agent("a", { schema: { type: ["array", "null"], items: { type: "string" } } });
    const loose = await agent("a", { schema: { $ref: "#/$defs/a", $defs: { a: { type: "object" } } } });
    const texts = await Promise.all((await agent.files(["*", "!a"], { changedSince: "main" })).map(agent.read));
    const { stdout } = await agent.exec(["git", "log", -1], { cwd: "src" });
    const choice = await agent.askUser("a", { schema: { enum: ["x", "y"] }, default: "x" });
    console.log(texts[0].trim(), stdout.trim(), choice.trim(), (await agent.askUser("a")).trim());
    console.warn(new URL("https://example.com/?a=1").searchParams.get("a"), new URLSearchParams("a=1").has("a"));
    return [text?.trim(), number?.toFixed(), staged, long, maybe?.[0].trim(), loose?.any, structuredClone(args)];`,
};

const mistakes = [
  { name: "misspelt-global", body: 'await agnet("a");', error: /Cannot find name 'agnet'/ },
  { name: "node-global", body: "return process.env;", error: /Cannot find name 'process'/ },
  { name: "misspelt-option", body: 'await agent("a", { lable: "a" });', error: /'lable' does not exist/ },
  { name: "command-as-text", body: 'await agent.exec("npm test");', error: /not assignable/ },
  {
    name: "unchecked-default",
    body: '(await agent.askUser("a", { default: null })).trim();',
    error: /possibly 'null'/,
  },
  { name: "unchecked-text", body: 'return (await agent("a")).trim();', error: /possibly 'null'/ },
  { name: "unchecked-value", body: `(await agent("a", { schema: ${SCHEMA} })).count;`, error: /possibly 'null'/ },
  {
    name: "unchecked-value-of-hoisted-schema",
    body: `const schema = ${SCHEMA}; (await agent("a", { schema })).count;`,
    error: /possibly 'null'/,
  },
  { name: "unchecked-value-of-any-shape", body: '(await agent("a", { schema: {} })).a;', error: /possibly 'null'/ },
  {
    name: "stage-of-another-type",
    body: 'await pipeline(["a"], (item) => agent(item), (text) => text.toFixed());',
    error: /'toFixed' does not exist on type 'string'/,
  },
  { name: "unchecked-item", body: "(await parallel([() => 1]))[0].toFixed();", error: /possibly 'null'/ },
  {
    name: "field-outside-schema",
    body: `(await agent("a", { schema: ${SCHEMA} }))?.total;`,
    error: /Property 'total' does not exist/,
  },
].map(({ name, body, error }) => ({ name: `mistakes/${name}.js`, source: META + body, error }));
mistakes.push({
  name: "mistakes/meta-without-description.js",
  source: 'export const meta = { name: "probe" };',
  error: /'description' is missing/,
});

/** Puts a script in a function, where `return` is legal. Reported lines are one higher than in the original. */
function wrap(source: string): string {
  const body = source.replace(/^export const meta\b/m, "/** @type {WorkflowMeta} */ const meta");
  return `export default async function () {\n${body}\n}\n`;
}

describe("workflow-runtime.d.ts", () => {
  const sound = [...bundled, ...documented, language];
  const scripts = [...sound, ...mistakes];
  let folder: string;
  let diagnostics: string[];

  const isAbout = (diagnostic: string, name: string) => diagnostic.startsWith(`${name.replaceAll("\\", "/")}(`);
  const errorsIn = (name: string) => diagnostics.filter((diagnostic) => isAbout(diagnostic, name)).join("\n");

  before(() => {
    folder = mkdtempSync(join(tmpdir(), "script-types-"));
    for (const { name, source } of scripts) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), wrap(source));
    }
    const config = {
      // Scripts are plain JavaScript, so their helpers have no parameter types.
      compilerOptions: { checkJs: true, noEmit: true, strict: true, noImplicitAny: false, lib: ["es2023"], types: [] },
      files: [join(root, "workflow-runtime.d.ts"), ...scripts.map(({ name }) => name)],
    };
    writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config));
    const run = spawnSync(process.execPath, [tsc, "--pretty", "false"], { cwd: folder, encoding: "utf8" });
    assert.ifError(run.error);
    assert.notEqual(run.stdout, "", `tsc reported none of the planted mistakes: ${run.stderr}`);
    // A diagnostic goes on over indented lines.
    diagnostics = run.stdout.trim().split(/\r?\n(?=\S)/);
  });

  after(() => rmSync(folder, { recursive: true, force: true }));

  it("has scripts to check", () => {
    assert.ok(bundled.length > 0 && documented.length > 0);
  });

  it("compiles without DOM or Node types", () => {
    const elsewhere = diagnostics.filter((diagnostic) => !scripts.some(({ name }) => isAbout(diagnostic, name)));
    assert.deepEqual(elsewhere, []);
  });

  for (const { name } of sound) it(`accepts ${name}`, () => assert.equal(errorsIn(name), ""));
  for (const { name, error } of mistakes) it(`rejects ${name}`, () => assert.match(errorsIn(name), error));
});
