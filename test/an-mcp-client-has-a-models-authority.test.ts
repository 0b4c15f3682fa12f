import assert from "node:assert/strict";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, beforeEach, test } from "node:test";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { BIN } from "../dev/paths.ts";
import { afterRequests, outage } from "../dev/scripted-model/faults.ts";
import { manyTurns } from "../dev/scripted-model/script.ts";

const lab = await Lab.open({ after });
beforeEach(() => lab.model.reset());

/** A client on the bare wire, as pi has no elicitation. With `person`, it can ask one. */
async function connect(person?: (form: any) => object, flags: string[] = []) {
  const server = lab.bin(["mcp", ...flags], { stdin: "pipe" }).nodeChildProcess;
  const send = (message: object) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const waiting = [];
  const progress = [];
  createInterface({ input: server.stdout }).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method === "elicitation/create") send({ id, result: person(params) });
    else if (method === "notifications/progress") progress.push(params);
    else if (!method) waiting[id](result ?? { error });
  });
  const request = (method: string, params: object) =>
    new Promise<any>((resolve) => send({ id: waiting.push(resolve) - 1, method, params }));
  const { instructions } = await request("initialize", {
    protocolVersion: "2025-06-18",
    capabilities: person ? { elicitation: {} } : {},
    clientInfo: { name: "test", version: "1" },
  });
  send({ method: "notifications/initialized" });
  const call = (name: string, input = {}) =>
    request("tools/call", { name, arguments: input, _meta: { progressToken: name } });
  return Object.assign(call, { instructions, progress, request });
}

test("with nobody to ask, a launch is refused, and no field gives tools or an answer", async () => {
  const call = await connect();
  const source = script('return agent("hello")');
  const refused = await call("workflow_run", { script: source });
  assert.equal(refused.isError, true);
  assert.match(refused.content[0].text, /not_approved.*pi-workflow mcp --approve-workflows/);
  for (const [tool, input] of [
    ["workflow_run", { script: source, tools: "all" }],
    ["workflow_status", { action: "answer" }],
  ] as const) {
    assert.match(JSON.stringify(await call(tool, input)), /validation error/i, JSON.stringify(input));
  }
  assert.equal(lab.model.requests.length, 0);
  const { content, structuredContent } = await call("workflow_status", { action: "list" });
  for (const list of [content[0].text, structuredContent.message]) assert.match(list, /^audit \(bundled\)/m);
  assert.match((await call("workflow_guide")).content[0].text, /export const meta/);
});

test("an approval that is dismissed says how to allow the launch, and a person's no does not", async () => {
  const replies = [{ action: "cancel" }, { action: "decline" }, { action: "accept", content: { answer: "Cancel" } }];
  const call = await connect(() => replies.shift());
  const refusal = async () => (await call("workflow_run", { script: script("return 1") })).content[0].text;
  for (let tries = 0; tries < 2; tries++)
    assert.match(await refusal(), /dismissed or declined.*Always for this exact script.*mcp --approve-workflows/);
  assert.match(await refusal(), /The user did not approve the launch. Nothing has run.$/);
});

test("a real model's empty fields count as absent, a large message is answered, and a wait is never silent", async () => {
  const call = await connect(undefined, ["--approve-workflows"]);
  assert.match(call.instructions, /workflow_run.*workflow_wait/);
  const { tools } = await call.request("tools/list", {});
  const readOnly = tools.filter(({ annotations }) => annotations?.readOnlyHint).map(({ name }) => name);
  assert.deepEqual(readOnly, ["workflow_wait", "workflow_list", "workflow_guide"]);

  const source = script('await agent.askUser("Go on?"); return args.length');
  const empty = { scriptPath: "", name: null, resumeFromRunId: " ", replay: "", budget: null, maxCostUsd: "" };
  const tooLarge = await call("workflow_run", { script: source, args: "x".repeat(65 * 2 ** 20) });
  assert.match(tooLarge.error.message, /64 MiB/);
  const started = await call("workflow_run", { ...empty, script: source, args: "x".repeat(11 * 2 ** 20) });
  const { runId } = started.structuredContent ?? assert.fail(started.content[0].text);
  const asking = await call("workflow_wait", { runId: "", call: null, waitSeconds: "" });
  assert.match(asking.content[0].text, new RegExp(`Only the user can answer: pi-workflow answer ${runId} c1`));
  assert.ok(call.progress.some(({ progressToken }) => progressToken === "workflow_wait"));
  await lab.bin(["answer", runId, "c1", "yes"]);
  assert.equal((await call("workflow_wait")).structuredContent.result, 11 * 2 ** 20);
});

test("the person approves the launch and answers the script's question through elicitation", async () => {
  const asked = [];
  const call = await connect(({ message, requestedSchema }) => {
    asked.push(message);
    return { action: "accept", content: { answer: requestedSchema.properties.answer.enum?.[0] ?? "blue" } };
  });
  const online = await call("workflow_run", { script: script("return 1", { pi: { permissions: { network: true } } }) });
  assert.match(online.content[0].text, /needs the network permission/);
  assert.deepEqual(asked, [], "a client is never offered a higher ceiling");
  const started = await call("workflow_run", { script: script('return agent.askUser("Which colour?")') });
  const { runId } = started.structuredContent ?? assert.fail(JSON.stringify(started));
  let outcome;
  do outcome = (await call("workflow_status", { runId, waitSeconds: 60 })).structuredContent;
  while (outcome.status === "running");
  assert.equal(outcome.result, "blue");
  assert.match(asked.join("\n"), /^Run the workflow test\?.*Which colour\?$/s);
});

test("a client is told why a run waits for its provider, and a long agent then goes on from its turn", async () => {
  lab.write("README.md", "A project");
  lab.model.respond = manyTurns(4);
  const recover = lab.model.faults.add(afterRequests(2, outage()));
  const call = await connect(undefined, ["--approve-workflows"]);
  const source = script('return agent("long")', { pi: { retry: { baseDelayMs: 20, maxDelayMs: 200 } } });
  const { runId } = (await call("workflow_run", { script: source })).structuredContent;
  const status = async (more = {}) => (await call("workflow_status", { runId, ...more })).structuredContent;
  await until(async () => /^Waiting until .* serves nobody/m.test((await status()).message));
  recover();
  const outcome = await until(async () => {
    const now = await status({ waitSeconds: 60 });
    return now.status !== "running" && now;
  });
  assert.deepEqual([outcome.status, outcome.failures], ["completed", []]);
  assert.equal(JSON.stringify(outcome).split("re long").length - 1, 1, "the times that the result is given");
  assert.match((await status({ call: "c1" })).message, /Its answer:\nre long$/);
  const served = lab.agentRequests.filter(({ prompt, outcome }) => prompt === "long" && outcome !== "refused");
  assert.deepEqual(
    served.map(({ turn }) => turn),
    [0, 1, 2, 3, 4],
  );
});

test("pi, as a client, launches a run under --approve-workflows and waits for its result", async (t) => {
  const client = await Lab.open(t, { piSettings: { packages: [] } });
  const server = {
    command: BIN,
    args: ["mcp", "--approve-workflows"],
    env: client.env,
    exposure: "direct",
    timeout: 300,
  };
  client.write(join(client.agentDir, "mcp.json"), { mcpServers: { flows: server } });
  const steps = [
    { tool: "mcp__flows__workflow_run", args: { script: script('return "The agent said " + await agent("hello")') } },
    { tool: "mcp__flows__workflow_status", args: { waitSeconds: 200 } },
    { echoTool: true },
  ];
  client.model.respond = ({ prompt, tools }) => {
    if (prompt !== "Go") return undefined;
    // pi waits only 10 seconds for a server to start, and gives the model its tools in a later turn.
    return tools.mcp__flows__workflow_run ? steps.shift() : { tool: "read", args: { path: "none" }, ms: 200 };
  };
  const { stdout, stderr } = await client.print("Go");
  assert.match(stdout, /The agent said ok/, stdout + stderr);
});
