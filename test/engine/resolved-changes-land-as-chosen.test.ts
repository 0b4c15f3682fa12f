import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { recoverRun } from "../../runtime/engine/recovery.ts";
import { describeOutcome } from "../../runtime/ui/summary.ts";
import { Checkout, put, sh } from "../support/checkout.ts";
import { never, until } from "../support/engine.ts";

const KEEP_BOTH = "grep -v '^[<=>]' index > kept; mv kept index";
const adding = (name: string) => `echo ${name} >> index; echo ${name} > ${name}.txt`;
const isResolving = ({ prompt }) => prompt.startsWith("Other work has been merged");

const writeJournal = (dir: string, events: object[]) =>
  put(dir, "journal.jsonl", events.map((event) => `${JSON.stringify(event)}\n`).join(""));

/** Each item is the commands of its agents, which are labelled a1, a2, b1 and so on. */
function fanOut(t, items: string[][], { resolution = KEEP_BOTH, onConflict = "resolve" as string | null } = {}) {
  const checkout = new Checkout(t, { index: "top\n", key: "secret\n" }).commit();
  checkout.engine.provider = (request) => {
    sh(isResolving(request) ? resolution : request.prompt)(request.spec.root);
    return "done";
  };
  const body = `await parallel(${JSON.stringify(items)}.map((commands, item) => async () => {
    for (const [nth, command] of commands.entries()) await agent(command, { label: "abcd"[item] + (nth + 1), tools: ["bash"] })
  }))`;
  const pi = { permissions: { write: true, shell: true }, onConflict: onConflict ?? undefined };
  return { checkout, start: () => checkout.engine.start(body, { meta: { pi } }) };
}

async function ranFanOut(...given: Parameters<typeof fanOut>) {
  const { checkout, start } = fanOut(...given);
  return { checkout, outcome: await (await start()).done };
}

test("--except leaves out a change's work also where a resolution has taken its place", async (t) => {
  const { checkout } = await ranFanOut(t, [[adding("a")], [adding("b")]]);
  await checkout.apply({ except: "b1" });
  assert.equal(checkout.git("status", "--short"), " M index\n?? a.txt");
});

test("permissions that an agent has set outlast its resolution and a follow-up on that", async (t) => {
  const { checkout, outcome } = await ranFanOut(t, [[adding("a")], [`${adding("b")}; chmod 600 key`]]);
  const followUp = { call: "b1 (resolved)", text: "echo more >> index" };
  await (await checkout.engine.resume(outcome.runId, {}, { followUps: [followUp] })).done;
  await checkout.apply();
  assert.equal(checkout.read("index"), "top\na\nb\nmore\n");
  assert.equal((statSync(join(checkout.top, "key")).mode & 0o777).toString(8), "600");
});

test("--branch takes all that the run has merged, in the script's order, though a fix took back a clashing edit", async (t) => {
  const undone = ["echo wrong > index; echo b > b.txt", "echo top > index"];
  const { checkout, outcome } = await ranFanOut(t, [[adding("a")], undone, ["echo c > c.txt"]]);
  assert.deepEqual(outcome.failures, []);
  await checkout.apply({ branch: "all" });
  assert.equal(checkout.git("show", "all:index", "all:b.txt"), "top\na\nb");
  assert.deepEqual(checkout.git("log", "--reverse", "--format=%s", "main..all").match(/\w+$/gm), ["a1", "b2", "c1"]);
});

test("a resolution that leaves only git's dividing line fails, and one that keeps a heading's underline does not", async (t) => {
  const resolution = "grep -v '^[<>]' index > kept; mv kept index";
  const { outcome } = await ranFanOut(t, [[adding("a")], [adding("b")]], { resolution });
  assert.match(outcome.failures[0]?.message ?? "none", /left conflict markers/);

  const heading = { resolution: "printf 'top\\na\\nHeading\\n=======\\n' > index" };
  const kept = await ranFanOut(t, [[adding("a")], ["printf 'Heading\\n=======\\n' >> index"]], heading);
  assert.deepEqual(kept.outcome.failures, []);
});

test("apply warns of a change whose call failed, such as a resolution with its markers still in", async (t) => {
  const { checkout } = await ranFanOut(t, [[adding("a")], [adding("b")]], { resolution: "true" });
  await checkout.apply({ named: ["d1", "d3"] });
  assert.match(checkout.said, /^d3 is unfinished work: .*left conflict markers/m);
});

test("resolve goes on with a run that died in a resolution, before any conflict was on record", async (t) => {
  const { checkout, start } = fanOut(t, [[adding("a")], [adding("b")]]);
  const { engine } = checkout;
  const working = engine.executor.provider;
  engine.provider = (request) => (isResolving(request) ? never() : working(request));
  const run = await start();
  await until(() => engine.requests.some(isResolving));
  const journal = engine.journalOf(run);
  await run.send({ type: "abort" });
  await run.done;
  writeJournal(run.folder.dir, journal);

  engine.provider = working;
  const { failures } = await (await engine.resume(run.record.runId, {}, { resolves: true })).done;
  assert.deepEqual(failures, []);
  await checkout.apply();
  assert.equal(checkout.read("index"), "top\na\nb\n");
});

test("an item that ends only in a resume joins last, so that no resolution is paid for or offered again", async (t) => {
  const { checkout, start } = fanOut(
    t,
    [..."abcd"].map((name) => [adding(name)]),
  );
  const { engine } = checkout;
  const working = engine.executor.provider;
  engine.provider = (request) =>
    request.prompt === adding("b") ? { fault: { cause: "permanent" } } : working(request);
  const first = await (await start()).done;
  await checkout.apply();
  checkout.commit();

  engine.provider = working;
  engine.requests.length = 0;
  const second = await (await engine.resume(first.runId)).done;
  await (await engine.resume(second.runId)).done;
  assert.equal(engine.requests.filter(isResolving).length, 1, "the resolutions that two resumes paid for");
  assert.match(await checkout.apply(), /1 change: 2 files/);
  assert.equal(checkout.read("index"), "top\na\nc\nd\nb\n");
});

test("a conflict in a file that the user has renamed since still names a way on", async (t) => {
  const checkout = new Checkout(t, { old: "1\n2\n3\n4\n5\n" }).commit();
  await checkout.run([sh("echo agent >> old"), sh("echo b > b.txt")]);
  sh("mv old new; echo mine >> new")(checkout.top);
  await assert.rejects(checkout.apply(), /conflict in new.*\/workflow rerun \w+$/s);
});

test("once the merged changes are applied, all advice on a conflict leads to resolve, and that lands the rest", async (t) => {
  const { checkout, outcome } = await ranFanOut(t, [[adding("a")], [adding("b")]], { onConflict: null });
  await checkout.apply();
  const resolve = new RegExp(`/workflow resolve ${outcome.runId}$`);
  await assert.rejects(checkout.apply(), resolve);
  await assert.rejects(checkout.apply({ named: ["d2"] }), resolve);
  const resolved = await (await checkout.engine.resume(outcome.runId, {}, { resolves: true })).done;
  await checkout.apply({ reference: resolved.runId });
  assert.equal(checkout.read("index"), "top\na\nb\n");
});

test("a script that has thrown with no call missing is not told to resume as it is", async (t) => {
  const { engine } = new Checkout(t);
  const advice = async (body: string) => describeOutcome(await engine.run(body)).at(-1);
  assert.match(await advice('await agent("a"); throw new Error("red")'), /would end the same way.*--script/);
  assert.match(await advice('throw new Error("red")'), /red$/, "with no answer to keep, there is no advice");
  engine.provider = () => ({ fault: { cause: "permanent" } });
  assert.match(await advice('return (await agent("a")).trim()'), /^To pay only for what is missing/);
});

test("an outcome counts for an apply only the changes that it would take", async (t) => {
  const { checkout, outcome } = await ranFanOut(t, [[adding("a")], [adding("b")]], { onConflict: null });
  const apart = { ...outcome.changes[0], changeId: "d9", state: "apart", files: ["x"] } as const;
  const lines = describeOutcome({ ...outcome, changes: [...outcome.changes, apart] }).join("\n");
  assert.match(
    lines,
    /yet: 1 change to 2 files\..*\nKept out of the result: 1 change to 1 file\..*\nTo have the agents/,
  );
  await checkout.apply();
  assert.equal(checkout.read("index"), "top\na\n");
});

test("--branch advises only a command that works, however the changes were chosen", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "old\n" }).commit();
  put(checkout.top, "a.txt", "uncommitted\n");
  await checkout.run(["a", "b", "c"].map((name) => sh(`echo more >> ${name}.txt`)));
  const refusal = (request: object) => checkout.apply({ branch: "new", ...request }).catch(({ message }) => message);
  assert.match(await refusal({ except: "d2" }), /apply \w+ --branch new --except d1,d2$/);
  assert.match(await refusal({ named: ["d1", "d2"] }), /apply \w+ d2 --branch new$/);
  assert.doesNotMatch(await refusal({ named: ["d1"] }), /--except/);
  await checkout.commit().apply({ branch: "new" });
  await assert.rejects(checkout.apply(), /on the branch new.*apply \w+ --undo$/);
});

test("an apply that was cut off is taken back, whatever else the journal has gained since", async (t) => {
  const checkout = new Checkout(t, { "a.txt": "old\n" }).commit();
  const { runDir } = await checkout.run([sh("echo new > a.txt")]);
  await checkout.apply();
  const journal = checkout.engine.journalOf({ runDir });
  const { before, after } = journal.pop();
  const intent = { top: checkout.top, from: before, to: after, journalLength: journal.length };
  put(runDir, "applying.json", JSON.stringify(intent));
  writeJournal(runDir, [...journal, journal.find(({ type }) => type === "changes_merged")]);
  await recoverRun(runDir, () => {});
  assert.equal(checkout.read("a.txt"), "old\n");
});
