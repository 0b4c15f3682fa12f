// Broken JSON, schemas on each wire, loops, slow tools and late messages.
import assert from "node:assert/strict";
import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { plan, script, until } from "../../dev/lab/lab.ts";
import { acting, commitFiles, read, setPolicy, writing } from "../../dev/lab/repository.ts";
import { holdReplies } from "../../dev/lab/runs.ts";
import runControls from "../fixtures/run-controls.ts";
import { sharedOwnPi, stopClock } from "../support/own-pi.ts";

const SLOW_TOOL = join(import.meta.dirname, "../fixtures/slow-tool.ts");
const { lab, pi } = await sharedOwnPi(["-e", SLOW_TOOL], { wires: true, extensions: [runControls] });
commitFiles(lab, { "a.txt": "the text of a" });
setPolicy(lab, { extensionTools: ["slow"], shellMode: "unsandboxed" });

/** Gives a run whose tool is at work, and goes on until `flag` is removed. */
async function startSlowTool(name: string, options: object) {
  const flag = join(lab.home, name);
  const runId = await pi.start(pi.lineFor(script(`return ${acting([{ tool: "slow", args: { flag } }], options)}`)));
  await until(() => existsSync(flag), "the tool to start");
  return { runId, flag };
}

const text = JSON.stringify;
const FILES = { type: "object", properties: { files: { type: "array", items: { type: "string" } } } };
const CUT_OFF = '{"files":["a.js","src/b';
const gives = (args: unknown) => ({ tool: "StructuredOutput", args });
const sends = (rawArgs: string, tool = "StructuredOutput") => ({ tool, rawArgs });
const call = (steps: object[], options: object) => `agent(${text(plan(...steps))}, ${text(options)})`;
const ask = (steps: object[], options: object) => pi.run(script(`return ${call(steps, options)}`));
const lastMessage = () => lab.agentRequests.at(-1)?.messages.at(-1)?.text;

describe("structured output", () => {
  for (const model of ["scripted/main", "claude/main", "gpt/main"]) {
    test(`broken JSON is named and asked for again, though no field is required (${model})`, async () => {
      const outcome = await ask([sends(CUT_OFF), gives({ files: ["a.js"] })], { schema: FILES, model, maxTurns: 1 });
      assert.deepEqual(outcome.result, { files: ["a.js"] });
      assert.equal(outcome.rejectedTries, 1);
      assert.match(lastMessage(), /broken or cut-off JSON.*"src\/b.*Send the whole call again/s);
      assert.match((await pi.resultMessage(outcome.runId)).content, /1 call completed, 1 answer rejected by a schema/);
    });
  }

  test("JSON that stays broken fails the call, and is never called a missing field", async () => {
    const { result, failures, rejectedTries } = await ask([sends(CUT_OFF)], {
      schema: { ...FILES, required: ["files"] },
    });
    assert.deepEqual(
      { result, rejectedTries, kind: failures[0].kind },
      { result: null, rejectedTries: 5, kind: "schema" },
    );
    assert.match(failures[0].message, /broken or cut-off JSON/);
    assert.doesNotMatch(failures[0].message + lastMessage(), /missing/);
  });

  test("another tool does not run on broken JSON, and does on an object in a string", async () => {
    const steps = [sends('{"path":"a', "ls"), sends(text(text({ path: "a.txt" })), "read"), { echoTool: true }];
    const { result, rejectedTries } = await ask(steps, {});
    assert.match(lab.agentRequests[1].lastToolResult, /broken or cut-off JSON/);
    assert.deepEqual({ result, rejectedTries }, { result: "the text of a", rejectedTries: 0 });
  });

  test("JSON in a string is taken at the first try: a field, the wrapped value, or all the arguments", async () => {
    const calls = [
      call([gives({ files: '["a.js"]' })], { schema: FILES }),
      call([gives({ value: '["a.js"]' })], { schema: FILES.properties.files }),
      call([sends(text(text({ files: ["a.js"] })))], { schema: FILES }),
    ];
    const { result } = await pi.run(script(`return Promise.all([${calls}])`));
    assert.deepEqual(result, [{ files: ["a.js"] }, ["a.js"], { files: ["a.js"] }]);
    assert.equal(lab.agentRequests.length, calls.length);
  });

  const field = (schema: unknown, more = {}) => ({ type: "object", properties: { f: schema }, ...more });
  /** A schema, arguments that only the original refuses, and arguments that it takes. */
  const AWKWARD: [unknown, any, any][] = [
    [field({ type: "array", items: [{ type: "string" }, { type: "number" }] }), { f: [1, "a"] }, { f: ["a", 1] }],
    [field({ type: "array", contains: { const: 1 } }), { f: [2] }, { f: [2, 1] }],
    [field({ $ref: "#/definitions/n" }, { definitions: { n: { multipleOf: 2 } } }), { f: 1 }, { f: 2 }],
    [field(false), { f: 1 }, {}],
    [field({ type: "string", nullable: true, pattern: "^a", description: 7 }), { f: "b" }, { f: null }],
    [{ properties: { "first name": { format: "date" } } }, { value: { "first name": "May" } }, { value: {} }],
    [{ oneOf: [{ type: "array" }, { maxItems: 0 }] }, { value: [] }, { value: [1] }],
    [true, {}, { value: [null] }],
  ];
  for (const model of ["claude/main", "gpt/main", "gemini/main"]) {
    test(`${model} takes every kind of schema, and answers are checked against the original`, async () => {
      const calls = AWKWARD.map(([schema, wrong, right]) => call([gives(wrong), gives(right)], { schema, model }));
      const { result, failures, rejectedTries } = await pi.run(script(`return Promise.all([${calls}])`));
      assert.deepEqual(failures, []);
      assert.deepEqual(
        result,
        AWKWARD.map(([, , right]) => right.value ?? right),
      );
      assert.equal(rejectedTries, AWKWARD.length);
    });
  }

  const wrong = gives({ files: [1] });
  for (const [ending, kind, steps, options] of [
    ["prose", "schema", [wrong, { say: "I give up" }], {}],
    ["maxTurns", "agent_limit", [wrong, read("a.txt")], { maxTurns: 1 }],
    ["maxTokens", "agent_limit", [wrong, { words: 16_000 }], { maxTokens: 8000 }],
    ["the provider's refusal", "provider", [wrong, { status: 400 }], {}],
  ] as const) {
    test(`a call that ends by ${ending} keeps its validation errors and its last value`, async () => {
      const [failure] = (await ask([...steps], { schema: FILES, ...options })).failures;
      assert.equal(failure.kind, kind);
      assert.equal(failure.validationErrors[0], "files[0] must be string, but is 1.");
      assert.deepEqual(failure.value, { files: [1] });
    });
  }
});

describe("an agent that makes the same call with the same result", () => {
  test("is warned after 25 and then stopped, also if the result is an error", async () => {
    const { result, failures } = await ask([read("gone.txt")], {});
    assert.deepEqual({ result, kind: failures[0].kind }, { result: null, kind: "agent_limit" });
    assert.match(lab.agentRequests[25].messages.at(-1).text, /same call of read with the same result 25 times/);
    assert.equal(lab.agentRequests.length, 28);
  });

  test("completes if it heeds the warning", async () => {
    lab.model.respond = ({ messages }) => (/25 times/.test(messages.at(-1).text) ? { say: "done" } : read("a.txt"));
    assert.equal((await pi.run(script('return agent("Wait")'))).result, "done");
  });

  test("is left alone if it has maxTurns", async () => {
    const { result } = await ask([...Array(29).fill(read("a.txt")), { say: "done" }], { maxTurns: 30 });
    assert.equal(result, "done");
    assert.doesNotMatch(text(lab.agentRequests.at(-1).messages), /25 times/);
  });
});

describe("a message that comes during an agent's last request", () => {
  const start = (source: string) => pi.start(pi.lineFor(source));

  async function steer() {
    await pi.command("/steer c1 Add b.js");
    // pi answers the command first, and writes to the agent host at the end of that turn of its event loop.
    await pi.request({ type: "get_state" });
  }

  async function steerLastRequest(options: object, first: object, second: object) {
    const replies = holdReplies(lab);
    const runId = await start(script(`return agent("List", ${text(options)})`));
    await replies.reach(1);
    await steer();
    await replies.release("List", first);
    await replies.release("List", second);
    return pi.outcome(runId);
  }

  test("has a schema agent answer again, also on its last turn", async () => {
    const both = { files: ["a.js", "b.js"] };
    const { result, warnings } = await steerLastRequest(
      { schema: FILES, maxTurns: 1 },
      gives({ files: [] }),
      gives(both),
    );
    assert.equal(lastMessage(), "Add b.js");
    assert.deepEqual({ result, warnings }, { result: both, warnings: [] });
  });

  test("has a text agent answer again, also on its last turn", async () => {
    const { result } = await steerLastRequest({ maxTurns: 1 }, { say: "a.js" }, { say: "a.js b.js" });
    assert.equal(lastMessage(), "Add b.js");
    assert.equal(result, "a.js b.js");
  });

  test("is reported if it cannot be delivered, and costs neither the answer nor its replay", async () => {
    const { runId, result, warnings } = await steerLastRequest({ schema: FILES }, gives({ files: [] }), {
      status: 400,
    });
    assert.deepEqual(result, { files: [] });
    assert.match(warnings.join(), /message was not delivered to List \(c1\)/);
    lab.model.reset();
    assert.equal((await pi.finish(`/workflow resume ${runId}`)).calls.replayed, 1);
    assert.deepEqual(lab.agentRequests, []);
  });

  test("or during its gate has it answer again, and the gate runs again", async () => {
    const [runs, go] = [join(lab.home, "gate-runs"), join(lab.home, "go")];
    const gate = `node -e 'fs.appendFileSync("${runs}", "x"); setInterval(() => fs.existsSync("${go}") && process.exit(), 200)'`;
    lab.model.respond = ({ turn }) => ({ say: `answer ${turn + 1}` });
    const runId = await start(writing(`return agent("Fix", { gate: ${text(gate)} })`));
    await until(() => existsSync(runs));
    await steer();
    lab.write(go, "");
    assert.equal((await pi.outcome(runId)).result, "answer 2");
    assert.equal(lastMessage(), "Add b.js");
    assert.equal(lab.read(runs), "xx", "the gate should have run twice");
  });
});

describe("a borrowed tool", () => {
  test("is no stall while it works", async (t) => {
    const clock = stopClock(t);
    lab.settings({ stallMinutes: 1 / 60 });
    const patient = await startSlowTool("patient", {});
    await clock.outlast(1000);
    rmSync(patient.flag);
    const { result, failures } = await pi.outcome(patient.runId);
    assert.deepEqual({ result, failures }, { result: "done at last", failures: [] });
  });

  test("is still held to timeoutMs", async (t) => {
    const clock = stopClock(t);
    const { runId } = await startSlowTool("timed", { timeoutMs: 60_000 });
    clock.skip(60_000);
    assert.equal((await pi.outcome(runId)).failures[0].kind, "timeout");
  });
});
