import assert from "node:assert/strict";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, plan, script } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab);
beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
});

const text = JSON.stringify;
const prompts = () => lab.agentRequests.map(({ prompt }) => prompt);
const gives = (...values) => text(plan(...values.map((args) => ({ tool: "StructuredOutput", args }))));
const phasesOf = async ({ runId }) => (await pi.json(`/workflow status ${runId} --json`)).phases;

describe("args", () => {
  test("JSON text is parsed, other text stays as it is, and none is undefined", async () => {
    const source = script("return [typeof args, args?.dir ?? args]");
    for (const [typed, expected] of [
      ['{"dir":"src"}', ["object", "src"]],
      [`'{"dir":"src"}'`, ["object", "src"]],
      ["fix the  login bug", ["string", "fix the  login bug"]],
      ["", ["undefined", null]],
    ] as const) {
      assert.deepEqual((await pi.run(source, typed)).result, expected);
    }
  });

  test("text that only looks like JSON gets a warning", async () => {
    const { text } = await pi.command(`/workflow check audit {path: "src"}`);
    assert.match(text, /not valid JSON, so the script gets them as text/);
  });

  test("inputSchema refuses them before approval", async () => {
    const inputSchema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
    const source = script("return args.n", { pi: { inputSchema } });
    await assert.rejects(pi.run(source, '{"n":"1"}'), /args\.n must be integer, but is "1"/);
    await assert.rejects(pi.run(source), /args\.n is missing/);
    assert.deepEqual(pi.dialogs, []);
    assert.equal((await pi.run(source, '{"n":1}')).result, 1);
  });
});

describe("agent()", () => {
  test("any prompt arrives byte for byte, and so does a 5 MB answer", async () => {
    const sent = ["- a list", "@name", "/review", "/workflow list", "!ls", " never call Date.now() or import fs\r\n"];
    sent.push("é😀\0".repeat(30_000));
    const answer = "0123456789".repeat(500_000);
    lab.model.respond = ({ prompt }) => (prompt === "@name" ? { say: answer, ignoresCap: true } : undefined);
    const { result, failures } = await pi.run(script(`return (await Promise.all(${text(sent)}.map(agent)))[1]`));
    assert.deepEqual(prompts().sort(), sent.sort());
    assert.deepEqual(
      failures.map(({ kind, message }) => `${kind}: ${message}`),
      [],
    );
    assert.ok(result === answer, `the answer came back with ${result?.length} of ${answer.length} characters`);
  });

  test("HTTP 400, an empty answer and a limit of its own each give null and a recorded reason", async () => {
    lab.model.respond = ({ prompt }) => (prompt === "hang" ? new Promise(() => {}) : undefined);
    const { result, failures, status } = await pi.run(
      script(`return [
        await agent(${text(plan({ status: 400, error: "no such parameter" }))}),
        await agent(${text(plan({ say: " " }))}),
        await agent(${text(plan({ tool: "ls" }))}, { maxTurns: 2 }),
        await agent("hang", { timeoutMs: 50 }),
      ]`),
    );
    assert.deepEqual([status, result], ["completed", [null, null, null, null]]);
    assert.deepEqual(
      failures.map(({ kind }) => kind),
      ["provider", "empty_answer", "agent_limit", "timeout"],
    );
    assert.match(failures[0].message, /400.*no such parameter/);
  });

  test("it works in its cwd, with the project's context files and the default tools alone", async () => {
    lab.write("AGENTS.md", "House rule 7");
    lab.write("sub/note.txt", "in sub");
    const prompt = plan({ tool: "read", args: { path: "note.txt" } }, { echoTool: true });
    assert.equal((await pi.run(script(`return agent(${text(prompt)}, { cwd: "sub" })`))).result, "in sub");
    // The request of the call that timed out in the test before may be read only now.
    const { system, tools } = lab.model.requests.find((request) => request.prompt === prompt);
    assert.match(system, /House rule 7/);
    assert.deepEqual(Object.keys(tools).sort(), ["find", "grep", "ls", "read"]);
  });

  test("a helper called after an await is in its caller's phase, while another phase runs beside it", async () => {
    const outcome = await pi.run(
      script(`const ask = async (name) => { await agent(name + 1); await agent(name + 2) };
        await Promise.all([phase("A", async () => { await null; await ask("a") }), phase("B", () => ask("b"))])`),
    );
    const labels = (await phasesOf(outcome)).map(({ title, calls }) => `${title}: ${calls.map(({ label }) => label)}`);
    assert.deepEqual(labels, ["A: a1,a2", "B: b1,b2"]);
  });
});

describe("structured output", () => {
  const object = (properties, rest = {}) => ({
    type: "object",
    properties,
    required: Object.keys(properties),
    ...rest,
  });
  const tree = object({ kids: { type: "array", items: { $ref: "#" } } });
  const draft7 = { $schema: "http://json-schema.org/draft-07/schema#", $id: "finding" };
  /** A schema, whether the tool takes it as `value`, a value that it refuses, and one that it takes. */
  const CASES: [object, boolean, unknown, unknown][] = [
    [object({ n: { type: "number" } }), false, { n: null }, { n: 0.5 }],
    [object({ n: { type: "integer" } }), false, { n: "3" }, { n: 3 }],
    [object({ s: { type: "string" }, b: { type: "boolean" } }), false, { s: null, b: null }, { s: "", b: false }],
    [object({ s: { type: ["string", "null"] } }), false, {}, { s: null }],
    [object({ s: { type: "string", nullable: true } }), false, { s: 1 }, { s: null }],
    [object({ s: { enum: ["a"], nullable: true } }), false, { s: "b" }, { s: null }],
    [object({ nullable: { anyOf: [{ type: "string" }], nullable: true } }), false, { nullable: 1 }, { nullable: null }],
    [{ properties: { n: { required: true } } }, false, {}, { n: 1 }],
    [{ type: "number", minimum: 0, exclusiveMinimum: true, maximum: null }, true, 0, 1],
    [object({ a: { enum: ["x", 1] } }, { additionalProperties: false }), false, { a: 1, b: 2 }, { a: 1 }],
    [object({ free: { type: "object" } }, draft7), false, { free: [] }, { free: { any: ["thing"] } }],
    [{ properties: { a: { type: "string" } } }, false, { a: 1 }, { a: "x" }],
    [{ type: "object", properties: { constructor: { type: "string" } } }, false, { constructor: 1 }, {}],
    [
      object({ at: { type: "string", format: "date" }, x: { format: "ours" } }),
      false,
      { at: "May", x: 1 },
      { at: "2026-05-01", x: 1 },
    ],
    [object({ id: { type: "string", pattern: "^[\\w\\-\\_]+$" } }), false, { id: "a b" }, { id: "a-b" }],
    [object({ score: { type: "number", multipleOf: 0.1 } }), false, { score: 0.25 }, { score: 0.3 }],
    [tree, false, { kids: [{}] }, { kids: [{ kids: [] }] }],
    [{ type: "array", items: { $ref: "#/$defs/n" }, $defs: { n: { type: "integer" } } }, true, ["1"], [1]],
    [{ type: "array", items: { $ref: "#" } }, true, [1], [[], [[]]]],
    [{ $ref: "#/definitions/a", definitions: { a: object({ a: { const: 1 } }) } }, true, { a: 2 }, { a: 1 }],
    [{ type: "array", items: [{ type: "string" }] }, true, [1], ["a", 1]],
    [{ type: "array", prefixItems: [{ type: "string" }], items: false }, true, ["a", 1], ["a"]],
    [{ oneOf: [object({ a: {} }), object({ b: {} })] }, true, { a: 1, b: 1 }, { b: 1 }],
    [{ enum: ["yes", "no"] }, true, "maybe", "no"],
    [{ type: "boolean" }, true, "false", false],
    [{ type: "integer" }, true, null, 0],
  ];

  test("every kind of schema refuses a wrong value, uncoerced, and takes the corrected one", async () => {
    const calls = CASES.map(([schema, isWrapped, ...values]) => {
      const prompt = gives(...values.map((value) => (isWrapped ? { value } : value)));
      return `agent(${prompt}, { schema: ${text(schema)} })`;
    });
    const { result, failures } = await pi.run(script(`return Promise.all([${calls}])`));
    assert.deepEqual([failures, result], [[], CASES.map((row) => row[3])]);
    assert.equal(lab.agentRequests.length, CASES.length * 2);
    for (const { tools } of lab.agentRequests) assert.equal(tools.StructuredOutput.type, "object");
    const feedback = lab.agentRequests.map(({ lastToolResult }) => lastToolResult).join("\n");
    assert.match(feedback, /^n must be number, but is null\.$/m);
    assert.match(feedback, /^value must be "yes" or "no", but is "maybe"\.$/m);
  });

  test("after 5 tries the call gives null, and keeps the errors, the last value and the last text", async () => {
    const { result, failures } = await pi.run(
      script(`const schema = ${text(object({ n: { type: "number" } }))};
        return [await agent(${gives({})}, { schema }), await agent(${text(plan({ say: "It is 4" }))}, { schema })]`),
    );
    assert.deepEqual([result, lab.agentRequests.length], [[null, null], 10]);
    assert.deepEqual([failures[0].kind, failures[0].value, failures[1].partial], ["schema", {}, "It is 4"]);
    assert.match(failures[0].message, /after 5 tries\. n is missing/);
  });

  test("prose is sent back, and an agent with no tools can still answer", async () => {
    const prompt = plan({ say: "four" }, { tool: "StructuredOutput", args: { value: 4 } });
    const body = `return agent(${text(prompt)}, { schema: { type: "integer" }, tools: [], maxTurns: 1 })`;
    assert.equal((await pi.run(script(body))).result, 4);
    assert.deepEqual(Object.keys(lab.agentRequests[0].tools), ["StructuredOutput"]);
    assert.match(lab.agentRequests[1].messages.at(-1).text, /must be a call of the StructuredOutput tool/);
  });

  test("a value that the output limit cut short is never taken for the whole", async () => {
    lab.model.respond = () => ({ tool: "StructuredOutput", args: { value: Array(20_000).fill("item") } });
    const { result, failures } = await pi.run(
      script('return agent("List", { schema: { type: "array" }, maxTurns: 2 })'),
    );
    assert.deepEqual([result, failures.length], [null, 1]);
  });

  test("a malformed literal schema is refused before approval", async () => {
    const source = script('await agent("first")\nawait agent("p", { schema: { $ref: "#/$defs/gone" } })');
    await assert.rejects(pi.run(source), /:3:7: schema is not a valid JSON Schema/);
    assert.deepEqual([pi.dialogs, prompts()], [[], []]);
  });
});

describe("child workflows", () => {
  const save = (name, body, meta = {}) => lab.write(`.pi/workflows/${name}.js`, script(body, { name, ...meta }));
  save("greet", 'phase("Greet"); log("hello"); return [await agent(`Greet ${args.who}`), globalThis.args.who]');

  test("a known child, by name or by path, is approved with its parent and is part of its run", async () => {
    lab.write("scripts/beside.mjs", script("return args", { name: "any-name" }));
    const outcome = await pi.run(
      script(`phase("Outer");
        const results = [await workflow("greet", '{"who":"Ada"}'), await workflow({ scriptPath: "./beside.mjs" })];
        await agent("Afterwards");
        return results`),
      '{"who":"parent"}',
    );
    assert.deepEqual([outcome.result, outcome.calls.total, pi.dialogs.length], [[["ok", "Ada"], null], 2, 1]);
    const phases = (await phasesOf(outcome)).map(({ workflow, title, calls }) => [workflow, title, calls[0]?.label]);
    assert.deepEqual(phases, [
      [undefined, "Outer", "Afterwards"],
      ["greet", "Greet", "Greet Ada"],
    ]);
  });

  test("a computed child asks once when it is reached, and does not run if refused", async () => {
    const source = script(
      'return parallel(["A", "B"].map((who) => () => workflow(args, { who }).catch((e) => e.kind)))',
    );
    assert.deepEqual((await pi.run(source, "greet")).result, [
      ["ok", "A"],
      ["ok", "B"],
    ]);
    assert.equal(pi.dialogs.length, 2);
    assert.match(pi.dialogs[1].title, /wants to run the workflow greet/);

    lab.model.reset();
    pi.answer = ({ title }) => (title.includes("wants to run") ? "Cancel" : "Run once");
    assert.deepEqual([(await pi.run(source, "greet")).result, prompts()], [["policy_denied", "policy_denied"], []]);
  });
});
