import assert from "node:assert/strict";
import { test } from "node:test";
import { until } from "../../dev/lab/lab.ts";
import { commitFiles, node, read, setPolicy, write, writing } from "../../dev/lab/repository.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi();
commitFiles(lab, { "index.js": "// index\n", ".gitignore": "scripts/\n" });
setPolicy(lab);
lab.git("config", "user.name", "Test");
lab.git("config", "user.email", "test@example.com");

const MARKER = /^[<=>]{7}.*\n/gm;
const isResolving = ({ messages }) => messages.some(({ text }) => text.startsWith("Other work has been merged"));

/** Adds its line to index.js. In a conflict it reads the file, and writes what `fix` makes of it. */
const adding =
  (fix = (text: string) => text.replace(MARKER, "")) =>
  (request) => {
    const { role, text } = request.messages.at(-1);
    if (!isResolving(request))
      return role === "user" ? write("index.js", `// index\n${request.prompt}\n`) : { say: "added" };
    if (role === "user") return read("index.js");
    return text.includes("<<<<<<<") ? write("index.js", fix(text)) : { say: "resolved" };
  };

const job = (names: string, meta: object = {}, options: object = {}) =>
  writing(
    `const answers = await parallel([..."${names}"].map((name) => () => agent(name, { label: name, ...${JSON.stringify({ tools: ["read", "write", "bash"], ...options })} })))
    return [answers.join(), await agent.read("index.js")]`,
    meta,
  );
const statesOf = ({ changes }) => changes.map(({ changeId, state }) => `${changeId} ${state}`).sort();
const adviceOf = (outcome) => describeOutcome(outcome).join("\n");

test("four writers of one file all land after resolve, through an abort, and a resume pays nothing", async () => {
  lab.model.respond = adding();
  const first = await pi.run(job("abcd"));
  assert.deepEqual(statesOf(first), ["d1 merged", "d2 conflict", "d3 conflict", "d4 conflict"]);
  assert.match(adviceOf(first), new RegExp(`/workflow resolve ${first.runId}`));
  assert.doesNotMatch(adviceOf(first), /workflow resume/);

  lab.model.reset();
  lab.model.respond = (request) => (lab.agentRequests.length === 6 ? new Promise(() => {}) : adding()(request));
  const aborted = await pi.start(`/workflow resolve ${first.runId} --concurrency 1`);
  await until(() => lab.agentRequests.length === 6);
  await pi.command(`/workflow abort ${aborted}`);
  await pi.outcome(aborted);
  const resolved = await pi.finish(`/workflow resume ${aborted}`);
  assert.deepEqual(resolved.result, ["added,added,added,added", "// index\na\nb\nc\nd\n"]);
  assert.deepEqual(resolved.failures, []);
  assert.equal(lab.agentRequests.length, 10, "three turns for each conflict, and the one that was in flight");

  lab.model.reset();
  const replayed = await pi.finish(`/workflow resume ${resolved.runId}`);
  assert.deepEqual(
    { result: replayed.result, requests: lab.agentRequests.length },
    { result: resolved.result, requests: 0 },
  );
  await assert.rejects(pi.start(`/workflow resolve ${replayed.runId}`), /no conflict that an agent can resolve/);
  const { text } = await pi.command(`/workflow apply ${replayed.runId} --branch all --no-verify`);
  assert.match(text, /4 changes/);
  assert.equal(lab.git("show", "all:index.js"), "// index\na\nb\nc\nd");
  assert.doesNotMatch(adviceOf(await pi.json(`/workflow status ${replayed.runId} --json`)), /Not in the checkout/);
});

test("a script can ask for it, also outside a combinator and with one slot, and the gate runs again", async () => {
  lab.model.respond = (request) => {
    const { text } = request.messages.at(-1);
    if (text.startsWith("Your work must pass")) return write("index.js", "// index\na\nb\n");
    return adding(() => "broken\n")(request);
  };
  const options = JSON.stringify({
    tools: ["read", "write"],
    gate: `node -e "process.exit(+/broken/.test(fs.readFileSync('index.js')))"`,
  });
  const body = `await Promise.all([agent("a", ${options}), agent("b", ${options})]); return agent.read("index.js")`;
  const outcome = await pi.run(writing(body, { onConflict: "resolve", maxAgents: 2 }), "--concurrency 1");
  assert.deepEqual(outcome.failures, []);
  assert.equal(outcome.result, "// index\na\nb\n");
  assert.deepEqual(statesOf(outcome), ["d1 merged", "d2 replaced", "d3 merged"]);
});

test("a resolution that leaves markers or drops the agent's work does not land, and resolve tries again", async () => {
  lab.model.respond = adding((text) => text);
  const marked = await pi.run(job("ab", { onConflict: "resolve" }));
  lab.model.respond = adding(() => "// index\na\n");
  const dropped = await pi.finish(`/workflow resolve ${marked.runId}`);
  assert.match(marked.failures[0].message, /left conflict markers/);
  assert.match(dropped.failures[0].message, /none of its own work/);
  for (const { result, changes } of [marked, dropped]) {
    assert.equal(result[1], "// index\na\n");
    assert.equal(changes.find(({ changeId }) => changeId === "d2").state, "conflict");
  }
});

test("a conflict that has no markers goes to no agent, and the outcome names its patch", async () => {
  lab.model.respond = (request) =>
    request.prompt === "b" && request.turn === 0 ? node('fs.rmSync("index.js")') : adding()(request);
  const outcome = await pi.run(job("ab", { onConflict: "resolve" }));
  assert.ok(!lab.agentRequests.some(isResolving));
  assert.match(adviceOf(outcome), /To merge by hand: d2\.patch/);
  assert.doesNotMatch(adviceOf(outcome), /workflow resolve/);
});
