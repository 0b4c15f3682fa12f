import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { readScript } from "../../runtime/script/parse.ts";
import { git, initRepository, put } from "../support/checkout.ts";
import { TestEngine } from "../support/engine.ts";

const script = readScript(join(PACKAGE_ROOT, "workflows/migrate.js"));
const FAILURE = { end: { failure: { kind: "agent_limit" as const, message: "Too long" } } };
const isChange = (prompt: string) => prompt.includes("Migrate the file");

function working({ prompt, spec }) {
  if (prompt.startsWith("Plan")) return "The rules";
  if (!isChange(prompt)) return { value: { problems: [] } };
  put(spec.root, /"(src\/\w)"/.exec(prompt)[1], "new");
  return { value: { hasEdited: true, summary: "Edited" } };
}

function project(t, names: string, options = {}) {
  const ceiling = { permissions: { write: true, shell: true }, shellAllowlist: ["git", "grep"] };
  const engine = new TestEngine(t, { ceiling, provider: working, ...options });
  initRepository(engine.project);
  for (const name of names) put(engine.project, `src/${name}`, 'old "it\'s" $1');
  git(engine.project, "add", "-A");
  git(engine.project, "commit", "-qm", "start");
  const migrate = (args = {}): Promise<any> =>
    engine.run("", { script, args: { files: "src", task: "Renew", gate: "git --version", ...args } });
  return { engine, migrate };
}

test("a red gate or a misspelt file stops a migration before any request", async (t) => {
  const { engine, migrate } = project(t, "a");
  assert.match((await migrate({ gate: "grep x missing" })).error.message, /fails before any change.*missing/s);
  assert.match((await migrate({ files: ["src/a", "scr/b"] })).error.message, /No file matches "scr\/b"/);
  assert.deepEqual(engine.prompts, []);
});

test("a plan that is declined costs one request, and changes nothing", async (t) => {
  const { engine, migrate } = project(t, "a", { isAttended: true });
  engine.ask = () => "no";
  const { result, changes } = await migrate();
  assert.match(result, /The plan was declined/);
  assert.deepEqual({ requests: engine.prompts.length, changes }, { requests: 1, changes: [] });
});

test("a gate, however it is quoted, that fails on the whole fails the run, and the changes are kept", async (t) => {
  const { migrate } = project(t, "a");
  const { error, changes } = await migrate({ gate: ` grep  -F 'old "'it\\'"s\\" \\$1" src/a ` });
  assert.match(error.message, /1 of 1 files are done.* fails on the whole/);
  assert.equal(changes[0].state, "merged");
});

test("the report tells each file's fate, and a file that needs no change gets no review", async (t) => {
  const { engine, migrate } = project(t, "abcde");
  engine.provider = (request) => {
    const { prompt, spec, before } = request;
    const name = /"src\/(\w)"/.exec(prompt)?.[1];
    if (before.length > 0 || name === "b" || (name === "d" && !isChange(prompt))) return FAILURE;
    if (name === "c") return { value: { hasEdited: false, summary: "New already" } };
    if (name === "a" && !isChange(prompt))
      return prompt.includes("found:") ? "Added it" : { value: { problems: ["One is missing"] } };
    if (isChange(prompt) && name !== "d") put(spec.root, "index", `${name}\n`);
    return working(request);
  };
  const { result } = await migrate();
  assert.deepEqual(result.split(/\n+/), [
    "2 of 5 files are done. `git --version` passes on the whole.",
    "## Not migrated",
    "- `src/b`: its agent failed",
    "- `src/e`: its conflict with other work was not resolved",
    "## Changed, but not passed by a review",
    "- `src/d`: not reviewed, as its agent failed",
    "## Fixed after review",
    "- `src/a`: Added it",
    "## Needed no change",
    "- `src/c`: New already",
  ]);
  assert.equal(engine.prompts.filter((prompt) => prompt.includes('"src/c"')).length, 1);
});

test("when the agents run out, what is paid for is kept, and the report names what is missing", async (t) => {
  const { migrate } = project(t, "a", { settings: { maxAgents: 2 } });
  const { result, changes } = await migrate();
  assert.match(result, /^0 of 1 files are done.*not reviewed, as the budget ran out/s);
  assert.equal(changes[0].state, "merged");
});

test("a plan can be edited or supplied, and an edited one is kept when the files are widened", async (t) => {
  const { engine, migrate } = project(t, "abc", { isAttended: true });
  engine.ask = ({ schema }) => (schema.enum ? "edit the plan" : `${schema.default}, corrected`);
  const trial = await migrate({ files: "src/a" });
  const args = { files: "src", task: "Renew", gate: "git --version" };
  assert.match((await (await engine.resume(trial.runId, { args })).done).result as string, /^3 of 3 files/);
  const changing = engine.prompts.filter(isChange);
  assert.ok(changing.every((prompt) => prompt.includes("The rules, corrected")));
  const asked = () => engine.questions.filter(({ type }) => type === "ask_user").length;
  assert.deepEqual([engine.prompts.length, changing.length, asked()], [7, 3, 2]);

  await migrate({ files: "src/a", plan: "My own" });
  assert.match(engine.prompts[7], /Its plan:\nMy own/);
  assert.deepEqual([engine.prompts.length, asked()], [9, 2]);
});

test("a sample says what became of each of its files", async (t) => {
  const { engine } = project(t, "abc");
  const args = { files: "src", task: "Renew", gate: "git --version" };
  const { sample } = await engine.run("", { script, args, sample: 1 });
  const file = /"(src\/\w)"/.exec(engine.prompts.find(isChange))[1];
  assert.deepEqual(sample.results, [{ file, state: "migrated", note: "Edited" }]);
});

test("{file} in the gate stands for each file, as text, and the whole suite runs only at the end", async (t) => {
  const { engine, migrate } = project(t, "a");
  put(engine.project, "src/it's $b", "old");
  engine.provider = (request) => (request.prompt.includes("it's") ? FAILURE : working(request));
  const { result } = await migrate({ gate: 'grep -r new "{file}"' });
  const gates = engine.executor.attempts.flatMap(({ gate }) => gate ?? []);
  assert.deepEqual(gates.sort(), [`grep -r new 'src/it'\\''s $b'`, "grep -r new src/a"]);
  assert.match(result, /`grep -r new` passes on the whole/);
  assert.match((await migrate({ gate: "grep 'a {file}'" })).error.message, /cannot stand inside the gate's quotes/);
});
