import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import * as fc from "fast-check";
import { Lab, script, until } from "../../dev/lab/lab.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { readLegacy } from "../../runtime/script/legacy.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab);
beforeEach(() => lab.model.reset());

const task = (id: string, more = {}) => ({ id, name: `Task ${id}`, prompt: `Do ${id}`, ...more });
const phase = (id: string, mode: string, tasks: object[], more = {}) => ({ id, name: id, mode, tasks, ...more });
const legacy = (key: string, phases: object[] = [phase("p", "sequential", [task("a")])], more = {}) => ({
  schemaVersion: 1,
  key,
  name: "Old",
  phases,
  ...more,
});
const prompts = () => lab.agentRequests.map(({ prompt }) => prompt);
const isDeprecated = ({ warnings }: any) => warnings.some((text: string) => /\.json is legacy.*deprecated/.test(text));

test("a legacy file launches in every way that a script does, and always says that it is deprecated", async () => {
  const path = lab.write(".pi/workflows/old.json", legacy("old"));
  const byTool = async (input: object) =>
    pi.outcome((await pi.tool("workflow_run", { ...input, confirmRun: true })).details.runId);
  const outcomes = [
    await pi.finish("/workflow old"),
    await pi.finish("/workflow run .pi/workflows/old.json"),
    await pi.run(script('return workflow("old")')),
    await byTool({ name: "old" }),
    await byTool({ scriptPath: path }),
  ];
  for (const outcome of outcomes) assert.deepEqual([outcome.result, isDeprecated(outcome)], [{ "p/a": "ok" }, true]);
  assert.ok(isDeprecated(await pi.json("/workflow check --json old")));
  assert.equal((await pi.finish(`/workflow resume ${outcomes[0].runId}`)).calls.replayed, 1);
});

test("the script saved from its run sends the same prompts, in which braces, quotes and backticks stay text", async () => {
  const awkward = "`${process.exit()}` \\n \"'{x} {{ not a path }} $&";
  const phases = [
    phase("one", "sequential", [
      task("a", { prompt: `${awkward} $\{{topic}}|{{ deep.list }}|{{deep.list.0}}|{{gone.x}}{{nil}}{{constructor}}|` }),
      task("b", { agent: "a `critic`", model: "small", tools: ["read"] }),
    ]),
    phase("two", "parallel", [task("c"), task("d")], { maxConcurrency: 1 }),
  ];
  const path = lab.write(".pi/workflows/move.json", legacy("move", phases));
  const args = { topic: "{{nil}} `${1}` $& é", deep: { list: [0, "}"] }, nil: null };
  lab.model.respond = ({ prompt }) => ({ say: `{{topic}} ${prompt.length}` });
  const before = await pi.finish(`/workflow move ${JSON.stringify(args)}`);
  const sent = prompts();

  const argsBlock = `<args>\n${JSON.stringify(args, null, 2)}\n</args>`;
  assert.equal(sent[0], `${awkward} $${args.topic}|[0,"}"]|0||\n\n${argsBlock}`);
  const firstOutput = `<output of="one/a">\n{{topic}} ${sent[0].length}\n</output>`;
  assert.equal(sent[1], `Your role: a \`critic\`\n\nDo b\n\n${argsBlock}\n\n${firstOutput}`);
  assert.deepEqual([lab.agentRequests[1].model, Object.keys(lab.agentRequests[1].tools)], ["small", ["read"]]);
  assert.deepEqual(sent[3].match(/(?<=<output of=")[^"]+/g), ["one/a", "one/b"]);
  assert.equal(lab.model.peak, 1);

  const { text } = await pi.command("/workflow save last --project");
  assert.match(text, /wins over .*move\.json, which you can now delete/);
  lab.model.requests = [];
  const migrated = await pi.finish(`/workflow move ${JSON.stringify(args)}`);
  assert.deepEqual([prompts(), migrated.result, migrated.warnings], [sent, before.result, []]);

  lab.write(".pi/workflows/move.js", "export const meta = {");
  await assert.rejects(pi.start("/workflow move"), /move\.js:1/, "a broken script never gives way to its old JSON");
  rmSync(path);
});

test("a failed task fails the run, after the rest of its parallel phase has finished", async () => {
  const phases = [
    phase("p", "parallel", [task("bad"), task("slow"), task("late")], { maxConcurrency: 2 }),
    phase("q", "sequential", [task("never")]),
  ];
  lab.model.respond = async ({ prompt }) => {
    if (prompt === "Do slow") await until(() => prompts().includes("Do late"));
    return prompt === "Do bad" ? { status: 400 } : undefined;
  };
  const { status, calls, error } = await pi.finish(`/workflow run ${lab.write("f.json", legacy("f", phases))}`);
  assert.deepEqual([status, calls.total, calls.completed, calls.failed], ["failed", 3, 2, 1]);
  assert.match(error.message, /tasks failed: p\/bad$/m);
});

test("the legacy form of deep-research-minimal runs, and is never discovered", async () => {
  const path = join(PACKAGE_ROOT, "workflows/legacy/deep-research-minimal.json");
  const { status, calls, warnings } = await pi.finish(`/workflow run "${path}" {"topic": "tides"}`);
  assert.deepEqual([status, calls.completed, warnings.length], ["completed", 5, 1]);
  assert.ok(prompts().every((prompt) => prompt.includes("tides")));
  assert.doesNotMatch((await pi.command("/workflow list")).text, /deep-research-minimal\.json/);
});

test("a broken file names itself and its field, and spends nothing", async () => {
  const one = (more: object) => legacy("bad", [phase("p", "sequential", [task("a", more)])]);
  const cases: [object | string, RegExp][] = [
    [one({ prompt: undefined }), /bad\.json: phases\[0\]\.tasks\[0\]\.prompt is missing/],
    [one({ tools: ["bash"] }), /bad\.json: phases\[0\]\.tasks\[0\]\.tools\[0\] must be "read"/],
    [one({ model: "nonesuch" }), /bad\.json:.*No model matches "nonesuch".*"p\/a"/s],
    [one({ cwd: "../.." }), /bad\.json:.*cwd must be a folder inside the project/],
    [legacy("bad", [phase("p", "both", [task("a")])]), /bad\.json: phases\[0\]\.mode must be/],
    [legacy("bad", [phase("p", "parallel", [task("a"), task("a")])]), /bad\.json: phases\[0\]\.tasks\[1\]\.id and/],
    [legacy("bad", [phase("p", "parallel", [task("a"), task("b")])], { defaults: { maxTasks: 1 } }), /maxTasks is 1/],
    [legacy("other"), /bad\.json has the key "other"/],
    [{ kind: "pi-workflow-bundle" }, /bad\.json is a bundle/],
    ["{,}", /bad\.json is not valid JSON/],
  ];
  for (const [content, message] of cases) {
    lab.write(".pi/workflows/bad.json", content);
    await assert.rejects(pi.start("/workflow bad"), message);
  }
  assert.deepEqual(prompts(), []);

  lab.write(".pi/workflows/tsconfig.json", {});
  const { skipped } = await pi.json("/workflow list --json");
  assert.deepEqual(
    skipped.map(({ path }: any) => path.split("/").at(-1)).filter((name: string) => name.endsWith("json")),
    ["bad.json"],
  );

  lab.write(".pi/workflows/bad.json", one({ modle: "small" }));
  const { warnings } = await pi.json("/workflow check --json bad");
  assert.match(warnings.join("\n"), /tasks\[0\]\.modle is not a known key\. Did you mean "model"\?/);
});

test("a BOM, CRLF, escapes, spacing, the case of keywords and the order of keys give the same script", () => {
  const original = readFileSync(join(PACKAGE_ROOT, "workflows/legacy/deep-research-minimal.json"), "utf8");
  const value = { ...JSON.parse(original), description: "Café" };
  const forms = [
    JSON.stringify(value),
    JSON.stringify(value).replace('"parallel"', '" Parallel "').replace('"grep"', '"Grep"'),
    `\uFEFF${JSON.stringify(value, null, "\t").replaceAll("\n", "\r\n")}\r\n`,
    JSON.stringify(Object.fromEntries(Object.entries(value).reverse())).replace("é", "\\u00e9"),
  ];
  const scripts = forms.map((form, index) => readLegacy(lab.write(`form-${index}.JSON`, form)));
  assert.equal(new Set(scripts.map(({ hash }) => hash)).size, 1);
  assert.equal(scripts[1].meta.description, "Café");
});

test("no text in any field becomes code or changes on its way to the prompt", async () => {
  const pieces = [
    "`",
    "${",
    "$",
    "{",
    "}",
    "\\",
    '"',
    "'",
    "\n",
    "\r",
    "\0",
    "\u2028",
    "\ud83d",
    "😀",
    "*/",
    "{{v}}",
    "a",
  ];
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((parts) => `<${parts.join("")}>`);
  const AsyncFunction = (async () => {}).constructor as any;
  const property = fc.asyncProperty(text, text, text, async (prompt, name, value) => {
    fc.pre(!/\{\{a+\}\}/.test(prompt));
    const phases = [phase(name, "parallel", [{ id: name, name, prompt }], { description: name })];
    const { body, meta } = readLegacy(lab.write("any.json", legacy(name, phases, { description: name })));
    const calls: unknown[] = [];
    const agent = (sent: string, { label }: any) => calls.push([sent, label]);
    const parallel = (thunks: any[]) => thunks.map((thunk) => thunk());
    const run = new AsyncFunction("agent", "parallel", "phase", "args", "__watchPromise", body);
    await run(
      agent,
      parallel,
      () => {},
      { v: value },
      (promise: unknown) => promise,
    );
    const expected = `${prompt.split("{{v}}").join(value)}\n\n<args>\n${JSON.stringify({ v: value }, null, 2)}\n</args>`;
    assert.deepEqual([calls, meta.description], [[[expected, name]], name]);
  });
  await fc.assert(property, { seed: 7, numRuns: 300 });
});
