import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { Lab, plan, script } from "../dev/lab/lab.ts";
import { acting, commitFiles, read } from "../dev/lab/repository.ts";

test("a second machine with only the cache pays for what changed, from the shell, a schedule and the model's tool", async (t) => {
  const [here, there] = [await Lab.open(t), await Lab.open(t)];
  const look = script(`return Promise.all([${["a.js", "b.js"].map((path) => acting([read(path)]))}])`, {
    name: "look",
  });
  commitFiles(here, { "a.js": "one", "b.js": "two", ".pi/workflows/look.js": look });
  const cache = join(here.home, "cache");
  const run = async (lab: Lab, ...words: string[]) => JSON.parse((await lab.bin([...words, "--json"])).stdout);
  assert.deepEqual((await run(here, "run", "look", "--yes", "--cache", cache)).result, ["one", "two"]);
  const { stdout: status } = await here.bin(["status", "last", "c1"]);
  assert.match(
    status,
    /completed.*\n2 turns: .*\n {2}1\. .*model \w+ · read a\.js \w+\n {2}2\. .*\nAnswer:\n {2}\| one$/,
  );

  there.git("clone", "--quiet", here.project, ".");
  there.write("b.js", "three");
  await there.bin(["schedule", "add", "nightly", "look", "2020-01-01T00:00Z", "--consent", "--cache", cache]);
  const [{ outcome }] = (await run(there, "schedule", "run-due")).entries;
  assert.deepEqual(
    [outcome.result, outcome.reused.calls, outcome.live[0].reason],
    [["one", "three"], 1, "b.js changed"],
  );
  assert.equal(there.model.requests.length, 2);

  const launch = { tool: "workflow_run", args: { name: "look", reuse: true, confirmRun: true } };
  // The first fills this user's own cache.
  const { stdout } = await there.print(plan(launch, launch, { echoTool: true }), ["--approve-workflows"]);
  assert.match(stdout, /Reused 2 answers of earlier runs/);
});
