// Real agents and real gates in worktrees.
import assert from "node:assert/strict";
import { test } from "node:test";
import { acting, bash, commitFiles, setPolicy, write } from "../../dev/lab/repository.ts";
import { realAgents } from "../support/real-agents.ts";

const meta = { pi: { permissions: { write: true, shell: true } } };
const GATE = { gate: "sh gate.sh" };

async function projectWith(t, gate: string, files = {}) {
  const { lab, engine } = await realAgents(t);
  setPolicy(lab, { shellAllowlist: ["sh"] });
  commitFiles(lab, { "gate.sh": gate, "a.txt": "a", "b.txt": "b", "c.txt": "c", ...files });
  return { lab, run: (body: string) => engine.run(body, { meta }) };
}

const filesOf = ({ changes }) => changes.map(({ files }) => files.join());
const feedbackIn = (lab) => lab.agentRequests.at(-1).messages.findLast(({ role }) => role === "user").text;

test("what a gate writes is in no change, so items that run it do not conflict", async (t) => {
  const { run } = await projectWith(
    t,
    `for file in .coverage report.bin; do printf '\\0%s' $$ > $file; done
     mkdir -p .pytest_cache html; echo '*' > .pytest_cache/.gitignore; echo $$ > html/index.html; echo $$ > run.log`,
  );
  const items = ["a.txt", "b.txt", "c.txt"].map((path) => `() => ${acting([write(path, "new")], GATE)}`);
  const outcome = await run(
    `await parallel([${items}]); return agent.exec(["sh", "gate.sh"], { discardChanges: true })`,
  );
  assert.deepEqual([outcome.failures, outcome.warnings, outcome.result.exitCode], [[], [], 0]);
  assert.deepEqual(filesOf(outcome).sort(), ["a.txt", "b.txt", "c.txt"]);
  assert.ok(outcome.changes.every(({ state }) => state === "merged"));
});

test("a gate's edits are undone and told of, and its report is dropped even if the agent ran it too", async (t) => {
  const { lab, run } = await projectWith(
    t,
    "echo $$ > report.xml; echo gate | tee -a a.txt b.txt; rm -f c.txt; test ! -e new.txt || echo gate >> new.txt",
  );
  const outcome = await run(
    `return ${acting([write("a.txt", "mine"), write("new.txt", "mine"), bash("sh -c 'echo 1 > report.xml'")], GATE)}`,
  );
  assert.deepEqual(filesOf(outcome), ["a.txt,new.txt"]);
  assert.doesNotMatch(lab.read(`${outcome.runDir}/changes/d1.patch`), /gate/);
  assert.deepEqual(outcome.warnings, [
    'The gate "sh gate.sh" makes these by itself, so they are in no change: report.xml.',
    'The gate "sh gate.sh" changed files, which was undone: a.txt, b.txt, c.txt, new.txt.',
  ]);
});

test("a gate runs on the user's packages, unless the change says what to install", async (t) => {
  const { lab, run } = await projectWith(t, "cat node_modules/.cache/made; grep -q fixed node_modules/p/index.js");
  lab.write("node_modules/p/index.js", "broken");
  const patch = [write("node_modules/p/index.js", "fixed"), write("node_modules/.cache/made", "generated")];
  const cheated = await run(`return ${acting(patch, GATE)}`);
  assert.equal(cheated.failures[0].kind, "gate");
  assert.match(cheated.warnings.join("\n"), /undone before the gate ran: node_modules\/p\/index\.js\./);
  assert.match(feedbackIn(lab), /undone before the gate ran: node_modules\/p\/index\.js\..*generated/s);

  const installed = await run(`return ${acting([...patch, write("package.json", "{}")], GATE)}`);
  assert.deepEqual([installed.failures, filesOf(installed)], [[], ["package.json"]]);
  assert.equal(lab.read("node_modules/p/index.js"), "broken");
});
