import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { LAUNCH_FLAGS, launchOptionsOf } from "../../runtime/commands/flags.ts";
import { parseLine } from "../../runtime/commands/line.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { Checkout, put } from "../support/checkout.ts";
import { TestEngine, until } from "../support/engine.ts";

const ITEMS = `const items = Array.from({ length: 20 }, (_, nth) => nth);`;
const SPELLINGS = {
  pipeline: `pipeline(items, (item) => agent("find " + item), (found) => agent("check " + found), { concurrency: 2 })`,
  parallel: `parallel(items.map((item) => async () => agent("check " + (await agent("find " + item)))))`,
  promises: `parallel(items.map((item) => agent("find " + item).then((found) => agent("check " + found))))`,
  "Promise.all": `Promise.all(items.map(async (item) => { await agent.files("*"); return agent("check " + (await agent("find " + item))) }))`,
  "after one that only reads": `pipeline(await pipeline(items, async (item) => (await agent.files("*"), item)), (item) => agent("find " + item), (found) => agent("check " + found))`,
};
const BODY = `${ITEMS} return (await ${SPELLINGS.pipeline}).length`;
const itemsIn = (prompts: string[]) => [...new Set(prompts.map((prompt) => Number(/\d+/.exec(prompt))))].sort();
const paying = ({ prompt }) => ({ value: prompt, usage: { costUsd: 0.01 } });

describe("--sample", () => {
  for (const [spelling, fanOut] of Object.entries(SPELLINGS))
    test(`runs a few items through all stages and waits, and a resume pays for nothing twice: ${spelling}`, async (t) => {
      const engine = new TestEngine(t, { provider: paying });
      const first = await engine.run(`${ITEMS} return agent("sum of " + (await ${fanOut}).filter(Boolean).length)`, {
        sample: 3,
      });
      assert.deepEqual([first.status, first.result, first.sample?.size, first.sample?.of], ["waiting", null, 3, 20]);
      assert.deepEqual([engine.prompts.length, itemsIn(engine.prompts).length], [6, 3]);
      assert.equal(first.sample?.results.filter((result) => /^check find/.test(result as string)).length, 3);
      const { agents, costUsd } = first.forecast as any;
      assert.ok(
        agents === 34 && costUsd.low < 0.34 && costUsd.high > 0.34 && costUsd.high < 0.5,
        JSON.stringify(costUsd),
      );
      const rest = await (await engine.resume(first.runId)).done;
      assert.deepEqual(
        [rest.runId, rest.result, rest.sample, rest.warnings],
        [first.runId, "sum of 20", undefined, []],
      );
      assert.deepEqual([engine.prompts.length, new Set(engine.prompts).size], [41, 41]);
    });

  test("draws the same items with another prompt or model, and more of them for a larger sample", async (t) => {
    const engine = new TestEngine(t);
    const draw = async (body: string, launch: object) => {
      engine.requests.length = 0;
      await engine.run(body, launch);
      return itemsIn(engine.prompts);
    };
    const three = await draw(BODY, { sample: 3 });
    assert.notDeepEqual(three, [0, 1, 2]);
    assert.deepEqual(await draw(BODY.replace("find", "seek"), { sample: 3, model: "test/small" }), three);
    const five = await draw(BODY, { sample: 5 });
    assert.ok(five.length === 5 && three.every((item) => five.includes(item)));
  });

  test("a person sees the results and the forecast: yes goes on, and no waits", async (t) => {
    const engine = new TestEngine(t, { provider: paying, isAttended: true });
    engine.ask = () => "yes";
    assert.equal((await engine.run(BODY, { sample: 2 })).result, 20);
    assert.match(
      engine.questions.at(-1).question,
      /other 18 items\?\n.*2 of 20 items\n- "check find \d+"\n.*\nThe rest: about 36 agents, \$0\.31 to \$0\.41/,
    );
    engine.ask = () => "no";
    const declined = await engine.run(BODY, { sample: 2 });
    assert.match(
      describeOutcome(declined).join("\n"),
      /has run its sample.*To run the other 18 items: \/workflow resume/s,
    );
    assert.equal((await (await engine.resume(declined.runId)).done).result, 20);
  });

  test("a second wide combinator waits too, one inside a drawn item runs whole, and a script with none says so", async (t) => {
    const engine = new TestEngine(t);
    const inner = `(item) => pipeline([1, 2, 3], (part) => agent(name + item + " " + part))`;
    await engine.run(`${ITEMS} return pipeline(["a", "b"], (name) => pipeline(items, ${inner}))`, { sample: 2 });
    assert.deepEqual(engine.prompts.map((prompt) => prompt[0]).join(""), "aaaaaa");
    assert.match((await engine.run(BODY, { sample: 20 })).warnings.join(), /--sample had no effect/);
  });

  test("neither an interruption nor feedback on the sample says yes", async (t) => {
    const engine = new TestEngine(t, { isAttended: true });
    engine.ask = () => new Promise(() => {});
    const run = await engine.start(BODY, { sample: 2 });
    await until(() => run.state.questions.size > 0);
    await run.send({ type: "abort" });
    engine.ask = () => "no";
    assert.equal((await (await engine.resume(run.record.runId)).done).status, "waiting");
    const followUps = [{ call: "c1", text: "Again" }];
    assert.equal((await (await engine.resume(run.record.runId, {}, { followUps })).done).status, "waiting");
    assert.ok(engine.prompts.length <= 6, engine.prompts.join());
  });

  test("its changes can be applied first, and the rest lands beside them", async (t) => {
    const checkout = new Checkout(t, { base: "" }).commit();
    const { engine } = checkout;
    engine.provider = ({ prompt, spec }) => void put(spec.root, prompt, "new");
    const body = `return pipeline([..."abcd"], (name) => agent(name, { tools: ["write"] }))`;
    const { runId } = await engine.run(body, { sample: 1, meta: { pi: { permissions: { write: true } } } });
    assert.match(await checkout.apply(), /1 change: 1 file/);
    await (await engine.resume(runId)).done;
    assert.match(await checkout.apply(), /3 changes: 3 files/);
    assert.equal(engine.prompts.length, 4);
  });
});

describe("--phase-model", () => {
  const BY_PHASE = `phase("Find"); await agent("a"); phase("Verify"); await agent("b", { model: "test/main" }); return agent("c", { phase: "Report" })`;
  const typed = (line: string) => launchOptionsOf(parseLine(line, LAUNCH_FLAGS, 0).flags);
  const modelsOf = (engine: TestEngine) =>
    engine.requests.splice(0).map(({ prompt, spec }) => `${prompt} ${spec.model.id}`);

  test("holds over what the script names, may be repeated, and stays through a resume", async (t) => {
    const engine = new TestEngine(t);
    const first = await engine.run(BY_PHASE, typed("--phase-model verify=small --phase-model Report=main2"));
    assert.deepEqual(modelsOf(engine), ["a main", "b small", "c main2"]);
    assert.equal((await (await engine.resume(first.runId)).done).runId, first.runId);
    const other = await (await engine.resume(first.runId, typed("--phase-model Verify=inherit"))).done;
    assert.deepEqual([other.resumedFrom, modelsOf(engine)], [first.runId, ["b main"]]);
  });

  test("can be given in the approval, and a slip is refused before anything runs", async (t) => {
    const engine = new TestEngine(t, { isAttended: true });
    const answers = [typed("--phase-model Find=small"), "once"];
    engine.approve = () => answers.shift();
    await engine.run(BY_PHASE);
    assert.equal(modelsOf(engine)[0], "a small");
    await assert.rejects(engine.run(BY_PHASE, typed("--phase-model Verfy=small")), /names no phase "Verfy"/);
    await assert.rejects(engine.run(BY_PHASE, typed("--phase-model small")), /as in Verify=opus:high/);
    await assert.rejects(engine.run(BY_PHASE, typed("--phase-model Find=nothing")), /No model matches/);
  });
});
