import assert from "node:assert/strict";
import { cpSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, describe, test } from "node:test";
import { Lab, plan, script } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";

const ALWAYS = "Always for this exact script";
const lab = await Lab.open({ after });
const pi = await ownPi(lab);
beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
});

const answerWith = (...answers) => {
  pi.answer = () => answers.shift();
};
const launch = (input) => pi.tool("workflow_run", { confirmRun: true, ...input });

describe("approval", () => {
  test("the dialog says what will run, and Cancel or closing it spends nothing", async () => {
    const line = pi.lineFor(
      script('await agent("p")', { phases: ["One", "Two"], pi: { maxAgents: 26 } }),
      "--max-cost 2",
    );
    answerWith("Cancel", undefined);
    for (const _ of [1, 2]) assert.match((await pi.command(line)).text, /You did not approve/);
    const [{ title, options }] = pi.dialogs;
    assert.deepEqual(options, [
      "Run once",
      ALWAYS,
      "View script",
      "Change tools or budget",
      "Forecast the cost with a dry run",
      "Cancel",
    ]);
    for (const fact of [
      /script-\d+\.js/,
      /A test/,
      /One → Two/,
      /scripted\/main/,
      /read-only/,
      /\$2/,
      /Warning:.*26/,
    ]) {
      assert.match(title, fact);
    }
    assert.deepEqual(lab.model.requests, []);
  });

  test("the bytes that were shown are the bytes that run", async () => {
    const path = lab.write("swap.js", script('return "shown"'));
    const answers = ["View script", "edited in the viewer", "Run once"];
    pi.answer = () => lab.write(path, script('return "swapped"')) && answers.shift();
    assert.equal((await pi.finish("/workflow run swap.js")).result, "shown");
    assert.match(pi.dialogs[1].prefill, /return "shown"/);
  });

  test("the person can change the tools and the budget", async () => {
    answerWith("Change tools or budget", "--tools read,git --budget 20k", "Run once");
    assert.equal((await pi.run(script('await agent("p"); return budget.total'))).result, 20_000);
    assert.deepEqual(Object.keys(lab.agentRequests[0].tools).sort(), ["git", "read"]);
  });

  test("consent is remembered for this source, policy, children, agent definitions and project alone", async () => {
    const files = {
      "kept.js": script('await workflow("kid"); return agent("p", { agentType: "helper" })'),
      ".pi/workflows/kid.js": script("return 1", { name: "kid" }),
      ".pi/agents/helper.md": "You help.",
    };
    for (const [path, content] of Object.entries(files)) lab.write(path, content);
    const asks = async (tail = "") => {
      pi.resetDialogs();
      answerWith("Cancel");
      const runId = await pi.start(`/workflow run kept.js ${tail}`).catch(() => undefined);
      if (runId) await pi.outcome(runId);
      return pi.dialogs.length > 0;
    };
    answerWith(ALWAYS);
    await pi.finish("/workflow run kept.js");
    assert.equal(await asks("other args"), false);
    assert.equal(await asks("--tools read"), true);
    for (const [path, content] of Object.entries(files)) {
      lab.write(path, `${content}\n// changed`);
      assert.equal(await asks(), true, path);
      lab.write(path, content);
    }

    const line = plan({ tool: "workflow_run", args: { scriptPath: "kept.js", confirmRun: true } }, { echoTool: true });
    assert.match((await lab.print(line)).stdout, /The workflow test completed/);
    const copy = join(lab.home, "copy");
    mkdirSync(copy);
    cpSync(lab.project, copy, { recursive: true });
    const elsewhere = await lab.pi(["-p", line], { cwd: copy });
    assert.match(String(elsewhere.stdout), /not_approved.*--approve-workflows/);
    assert.equal(elsewhere.exitCode, 2);
  });

  test("a damaged consent file grants nothing, says so, and is left as it is", async () => {
    const path = join(lab.agentDir, "workflow-consents.json");
    const line = pi.lineFor(script('return "consented to"'));
    answerWith(ALWAYS);
    await pi.finish(line);
    pi.resetDialogs();
    const whole = lab.read(path);
    lab.write(path, whole.slice(0, -5));
    answerWith(ALWAYS);
    const { text } = await pi.command(line);
    await pi.outcome(/Run: (\w+)/.exec(text)[1]);
    assert.match(text, /workflow-consents\.json is not valid JSON/);
    assert.deepEqual({ dialogs: pi.dialogs.length, file: lab.read(path) }, { dialogs: 1, file: whole.slice(0, -5) });
    lab.write(path, whole);
  });
});

describe("the model's tools", () => {
  const resultsOf = (runId) =>
    pi.events.filter(
      ({ type, message }) =>
        type === "message_end" && message.customType === "workflow-result" && message.details.runId === runId,
    );
  const holdAgents = () => {
    const { promise, resolve } = Promise.withResolvers<undefined>();
    lab.model.respond = ({ tools }) => (tools.workflow_run ? undefined : promise);
    return resolve;
  };

  test("workflow_run is approved, returns at once, and delivers one result that starts a turn", async () => {
    const release = holdAgents();
    const { details, text, terminate } = await launch({
      script: script("return agent(args.dir)"),
      args: '{"dir":"src"}',
    });
    const { runId, scriptPath } = details;
    assert.deepEqual(details, {
      status: "async_launched",
      runId,
      taskId: `workflow-task-${runId}`,
      scriptPath,
      summary: "A test",
    });
    assert.deepEqual([terminate, pi.dialogs.length, resultsOf(runId)], [true, 1, []]);
    assert.match(text, new RegExp(`^Run: ${runId}$`, "m"));
    assert.match(lab.read(scriptPath), /return agent/);
    assert.equal((await pi.tool("workflow_status", {})).details.status, "running");

    release({ say: "the answer" });
    await pi.resultMessage(runId);
    assert.match(lab.model.requests.at(-1).messages.at(-1).text, /completed.*the answer/s);
    assert.equal((await pi.tool("workflow_status", { runId })).details.result, "the answer");
    assert.deepEqual([resultsOf(runId).length, lab.agentRequests[0].prompt], [1, "src"]);
  });

  test("scriptPath wins over script and name, and a large result is cut, with the path of the whole", async () => {
    lab.write("large.js", script('return "x".repeat(100_000)'));
    const { details } = await launch({ scriptPath: "@large.js", script: script("return 1"), name: "audit" });
    const { content, details: outcome } = await pi.resultMessage(details.runId);
    assert.ok(content.length < 30_000 && content.includes(outcome.resultPath));
    assert.equal((await pi.outcome(details.runId)).result.length, 100_000);
  });

  test("a refusal tells the model what to do, and asks nobody", async () => {
    for (const [input, expected] of [
      [
        { script: script('import "./util.js"') },
        /workflow\.js:2:1: A workflow cannot import.*Correct the script.*SKILL\.md/s,
      ],
      [{ name: "audit", confirmRun: false }, /Set confirmRun to true/],
      [{ name: "audti" }, /Did you mean "audit"/],
      [{}, /Give scriptPath, script, name/],
    ] as const) {
      const { text, isError } = await launch(input);
      assert.match(text, expected);
      assert.equal(isError, true);
    }
    assert.deepEqual(pi.dialogs, []);
  });
});
