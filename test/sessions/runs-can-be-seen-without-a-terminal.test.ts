// Over RPC, in a CI log, and as a report.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { Lab, plan, script, until } from "../../dev/lab/lab.ts";
import { ownPi } from "../support/own-pi.ts";
import { viewsIn } from "../support/page.ts";

const lab = await Lab.open({ after });
const pi = await ownPi(lab);
beforeEach(() => {
  lab.model.reset();
  pi.resetDialogs();
});

const HOSTILE = `</pre><script>alert(1)</script>"><img src=x onerror=alert(2)>`;

/** Answers /workflows' dialogs in turn: a pattern picks an option, and anything else is the answer itself. */
async function browse(...answers: unknown[]) {
  pi.resetDialogs();
  pi.answer = ({ options }) => {
    const answer = answers.shift();
    return answer instanceof RegExp ? options.find((option: string) => answer.test(option)) : answer;
  };
  const { text, isError } = await pi.command("/workflows");
  assert.deepEqual([answers, isError], [[], false], `${text} ${JSON.stringify(pi.dialogs.at(-1))}`);
}

test("over RPC the widget is a few plain lines, and the inspector is pi's dialogs", async () => {
  const gate = Promise.withResolvers<any>();
  lab.model.respond = () => gate.promise;
  const source = script(
    `phase("Ask"); return parallel([...Array(45).keys()].map((n) => () => agent("Ask " + n, { label: "same" })))`,
  );
  const runId = await pi.start(pi.lineFor(source, "--concurrency 2"));
  await until(() => lab.model.open === 2);
  const lines = ["  ▶ Ask 0/45", ...Array(2).fill("  ● same  waiting for the model")];
  const { widgetLines } = await pi.waitFor((event) => event.widgetLines?.[3] === lines[2]);
  assert.match(widgetLines[0], /0\/45/);
  assert.deepEqual(widgetLines.slice(1), lines);

  await browse(/^Pause/, /^▶ Ask/, /^Next \(5 more\)/, /^Previous/, /^● same/, /^Steer/, "Be brief", /^Back/);
  assert.match(pi.dialogs[5].title, /paused.*scripted\/main.*Prompt\nAsk 0/s);
  assert.equal(new Set(pi.dialogs[2].options).size, pi.dialogs[2].options.length);
  await browse(/^Filter/, "c45", /^○ same/, /^Skip/, true, /^Back/, /^Resume/);
  gate.resolve({});

  const { calls, result } = await pi.outcome(runId);
  assert.deepEqual([calls.completed, calls.skipped, result[44]], [44, 1, null]);
  assert.ok(
    lab.agentRequests.some(({ prompt, messages }) => prompt === "Ask 0" && messages.at(-1)?.text === "Be brief"),
  );
  assert.match(pi.events.findLast(({ widgetKey }) => widgetKey === "workflows").widgetLines[0], /45\/45 · 1 skipped/);

  await browse(/^Back/, /^Settings/, /^maxAgents/, /^Set it for the user/, "500");
  assert.deepEqual(JSON.parse(lab.read(join(lab.agentDir, "workflows.json"))), { maxAgents: 500 });
});

test("/workflow-clear leaves a run that is still going", async () => {
  lab.model.respond = () => new Promise(() => {});
  const widget = () => pi.events.findLast(({ widgetKey }) => widgetKey === "workflows").widgetLines;
  const status = () => pi.events.findLast(({ statusKey }) => statusKey === "workflows").statusText;
  const runId = await pi.start(pi.lineFor(script(`await agent("Wait")`, { name: "slow" })));
  await pi.run(script("return 1", { name: "quick" }));
  assert.equal(status(), "/workflows: 1 running, 1 completed");
  await pi.command("/workflow-clear");
  assert.deepEqual([/slow/.test(widget().join()), /quick/.test(widget().join())], [true, false]);
  await pi.command(`/workflow abort ${runId}`);
  await pi.command("/workflow-clear");
  assert.deepEqual([widget(), status()], [undefined, undefined]);
});

test("the report has the timeline, costs, failures and results, and all that a run said stays text", async () => {
  const text = JSON.stringify(HOSTILE);
  const body = `phase(${text}); log(${text})
await agent(${JSON.stringify(plan({ status: 400, error: HOSTILE }))}, { label: "broken" })
await agent("Small", { model: "small" })
return agent(${JSON.stringify(plan({ say: HOSTILE }))}, { label: ${text} })`;
  const { runId, runDir, usage } = await pi.run(script(body, { description: HOSTILE }), HOSTILE);
  assert.equal(
    (await pi.command(`/workflow report ${runId}`)).text,
    `Wrote the report to ${join(runDir, "report.html")}`,
  );

  const page = lab.read(join(runDir, "report.html"));
  assert.doesNotMatch(page, /<img|<link rel="stylesheet"/);
  const { summary, result, calls } = viewsIn(page);
  assert.deepEqual([result.value, calls.calls.length, summary.failureCount], [HOSTILE, 3, 1]);
  assert.deepEqual(summary.costs.byModel.map(({ name }) => name).sort(), ["scripted/main", "scripted/small"]);
  assert.equal(summary.usage.costUsd, usage.costUsd);
});

test("a report renders Markdown, names the commit and the tool calls, also of a replay, and can be Markdown", async () => {
  lab.write("note.txt", "the note");
  for (const command of ["init", "commit --allow-empty -m Start"]) lab.git(...command.split(" "));
  const steps = plan({ tool: "read", args: { path: "note.txt" } }, { say: "## Found\n\n**one** thing" });
  const { runId } = await pi.run(script(`return agent(${JSON.stringify(steps)}, { label: "<img src=x>" })`));
  const commit = `commit ${lab.git("rev-parse", "HEAD").slice(0, 12)}`;

  await pi.command(`/workflow report ${runId} found.html`);
  const views = viewsIn(lab.read("found.html"));
  assert.equal(views.summary.commit, lab.git("rev-parse", "HEAD"));
  assert.deepEqual(views.result.prose[1].has[0], { tag: "strong", has: ["one"] });
  assert.equal(views["call/c1"].entries[1].tools[0].input, "note.txt");

  await pi.finish(`/workflow resume ${runId}`);
  pi.resetDialogs();
  for (const _time of [1, 2]) await pi.command("/workflow report last found.MD");
  assert.deepEqual(pi.dialogs, [], "an earlier report is replaced with no question");
  const parts = [
    commit,
    "## Found\n\n**one** thing",
    "\\<img src=x\\> · replayed",
    '```\nread {"path":"note.txt"}\n```',
  ];
  for (const part of parts) assert.ok(lab.read("found.MD").includes(part), `${part} in ${lab.read("found.MD")}`);
});

test("a report replaces an earlier report, but a file of the user's only after a question", async () => {
  const path = lab.write("notes.html", "mine");
  pi.answer = () => false;
  await pi.command("/workflow report last notes.html");
  assert.equal(lab.read(path), "mine");
  pi.resetDialogs();
  await pi.command("/workflow report last notes.html");
  await pi.command("/workflow report last notes.html");
  assert.deepEqual([pi.dialogs.length, lab.read(path).startsWith("<!doctype html>")], [1, true]);
  const written = (await pi.command('/workflow report last "new folder/"')).text.replace("Wrote the report to ", "");
  assert.ok(existsSync(written) && /new folder\/workflow-\w+\.html$/.test(written), written);
});

test("a CI log gets plain lines, and none for a call that went well", async () => {
  const body = `phase("Work"); log("::error::forged \\x1b[31m\\nline"); return agent("Go", { label: "go" })`;
  const { stdout, stderr } = await lab.print(`/workflow run ${lab.write("ci.js", script(body))}`);
  const [started, phase, log, next] = stderr.split("\n");
  assert.match(started, /^Started the workflow test\. Run: \w+$/);
  assert.deepEqual([stdout, phase, log], ["ok", "▶ Work", "  · ::error::forged \\x1b[31m line"]);
  assert.match(next, /^The workflow test completed/);
});
