import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { openRun } from "../../runtime/store/stored-run.ts";
import { describeAvailable, describeCall } from "../../runtime/ui/model-text.ts";
import { never, TestEngine, until } from "../support/engine.ts";

test("the list of workflows stays short however many there are, and counts those that it leaves out", (t) => {
  const engine = new TestEngine(t);
  const long = "word\n".repeat(500);
  for (let index = 100; index < 220; index++)
    engine.save(`.pi/workflows/w${index}.js`, "return 1", { name: `w${index}`, description: long, whenToUse: long });
  engine.save(".pi/workflows/broken.js", "return (");
  const text = describeAvailable(engine.host.environmentIn(engine.project));
  assert.ok(text.length < 16_000, `${text.length} characters`);
  assert.match(text, /^Also saved: w1\d\d, .* and \d+ more$/m);
  assert.match(text, /^Skipped: .*broken\.js/m);
  assert.match(text, /^shell: not allowed/m);
});

test("a call gives its answer, replayed or cut, or says why it has none", async (t) => {
  const engine = new TestEngine(t);
  const answers = { long: "x".repeat(100_000), short: "brief" };
  engine.provider = ({ prompt }) => answers[prompt] ?? never();
  const first = await engine.start(`
    await agent("long"); await agent("short");
    await agent.read("missing.txt").catch(() => {});
    await agent("open")`);
  await until(() => engine.prompts.includes("open"));
  const textOf = (run, call: string) => describeCall(openRun(run.folder.dir), call).text;

  const [, path] = /76,000 more characters in (.*)$/.exec(textOf(first, "c1")) ?? [];
  assert.ok(readFileSync(path, "utf8").includes(answers.long), `${path} lacks the whole answer`);
  assert.match(textOf(first, "c3"), /failed\. It has no answer\. .*missing\.txt/);
  assert.match(textOf(first, "c4"), /running\. It has no answer\.\nNow: waiting for the model \(for .*\)$/);

  await first.send({ type: "abort" });
  engine.provider = () => "done";
  const second = await engine.resume(first.record.runId);
  await second.done;
  assert.match(textOf(second, "2"), /Its answer:\nbrief$/);
});
