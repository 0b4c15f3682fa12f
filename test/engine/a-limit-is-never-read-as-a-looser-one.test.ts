import assert from "node:assert/strict";
import { rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { DEFAULT_SETTINGS, loadSettings } from "../../runtime/library/settings.ts";
import { runTool } from "../../runtime/pi/tools.ts";
import { TestEngine } from "../support/engine.ts";

function withSettings(t) {
  const engine = new TestEngine(t);
  const path = join(engine.agentDir, "workflows.json");
  const load = (text: string | Buffer) => {
    writeFileSync(path, text);
    return loadSettings(engine.host.places).settings;
  };
  return { engine, path, load };
}

test("settings are read as they were plainly meant", (t) => {
  const { load } = withSettings(t);
  const typed = `\uFEFF{"$schema": "s", "//": "a note", "_maxAgents": 9, "maxAgents": " 2", "Timeout_Minutes": "1.5",\r
    "enabled": "False", "ask-above-usd": "null", "executor": "Subprocess", "notify": "true"}`;
  const meant = { maxAgents: 2, timeoutMinutes: 1.5, enabled: false, askAboveUsd: null, notify: "true" };
  assert.deepEqual(load(typed), { ...DEFAULT_SETTINGS, ...meant });
});

test("settings that cannot be read refuse a launch, with the file and the cause", async (t) => {
  const { engine, path, load } = withSettings(t);
  const causes: [string | Buffer, RegExp][] = [
    ['{"maxAgent": 2}', /no setting "maxAgent". Did you mean "maxAgents"/],
    ['{"limits": {"maxAgents": 2}}', /no setting "limits"/],
    ['{"maxAgents": "two"}', /maxAgents must be integer/],
    ['{"maxAgents": 0}', /maxAgents must be >= 1/],
    ['{"timeoutMinutes": "1.000"}', /timeoutMinutes must be number/],
    ['{"maxAgents": 2, "maxAgents": 900}', /maxAgents twice/],
    ['{"maxAgents": 2, "max_agents": 900}', /maxAgents twice/],
    ['{"maxAgents": 2,}', /not valid JSON/],
    ["", /not valid JSON/],
    ["null", /must be object/],
    [Buffer.from('\uFEFF{"maxAgents": 2}', "utf16le"), /not UTF-8/],
  ];
  for (const [text, cause] of causes) {
    assert.throws(() => load(text), cause);
    await assert.rejects(engine.run("return 1"), (error: Error) => error.message.includes(path));
  }
  rmSync(path);
  symlinkSync("unmounted.json", path);
  await assert.rejects(engine.run("return 1"), /symlink to a file that does not exist/);
  rmSync(path);
  writeFileSync(engine.save(".pi/workflows.json", ""), '{"maxAgent": 2}');
  await assert.rejects(engine.run("return 1"), /\.pi\/workflows\.json: there is no setting/);
});

test("no slip of one character turns a limit into the default", async (t) => {
  const { load } = withSettings(t);
  const text = '{"maxAgents": 2}';
  const slips = fc.tuple(fc.nat(text.length), fc.nat(1), fc.constantFrom("", ..."\"' ,:.-xS[}"));
  const holds = fc.property(slips, ([at, dropped, added]) => {
    let limit = 0;
    try {
      limit = load(text.slice(0, at) + added + text.slice(at + dropped)).maxAgents;
    } catch (error) {
      assert.equal(error.kind, "invalid_file");
    }
    assert.ok(limit <= 2);
  });
  await fc.assert(holds, { seed: 1, numRuns: 300 });
});

test("a misspelt or misplaced limit in a script holds, or is refused", async (t) => {
  const engine = new TestEngine(t);
  for (const option of ["max_turns", "maxTurn", "MaxTokens", "timeoutMS"]) {
    const { result } = await engine.run(`return agent("a", { ${option}: 1 }).catch(({ message }) => message)`);
    assert.match(result, /has no option .* Did you mean/);
  }
  for (const meta of [{ maxAgents: 1, pi: { version: 1 } }, { PI: { maxAgents: 1 } }])
    await assert.rejects(engine.run(`return agent("a")`, { meta }), /limits nothing\. Limits go in meta\.pi/);
  assert.deepEqual(engine.requests, []);
  assert.match(
    (await engine.run("return 1", { meta: { maxAgents: 1 } })).warnings[0],
    /meta\.maxAgents limits nothing/,
  );

  const widest = `let now = 0, most = 0
    await pipeline([1, 2, 3], async () => { most = Math.max(most, ++now); await agent("a"); now-- }, { maxConcurrency: 1 })
    return most`;
  assert.equal((await engine.run(widest)).result, 1);
});

test("the model's misspelt cap is refused", async () => {
  const session: any = { io: { log() {}, setExitCode() {} } };
  const input: any = { name: "audit", confirmRun: true, max_cost_usd: 1 };
  await assert.rejects(runTool(input, session, undefined), /no parameter "max_cost_usd"/);
});
