import assert from "node:assert/strict";
import { cpSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { script, until } from "../dev/lab/lab.ts";
import { dirOf, echo, eventsIn, fanOut, holdReplies, journaled, numbered, promptsOf } from "../dev/lab/runs.ts";
import { CONTROLS, sharedPi } from "./support/shared-pi.ts";

const { lab, pi } = await sharedPi(["-e", CONTROLS]);

/** From now on every prompt is echoed, but these, which fail for good. Earlier requests are forgotten. */
function failOnly(...prompts: string[]) {
  lab.model.reset();
  lab.model.respond = (request) => (prompts.includes(request.prompt) ? { status: 400 } : echo(request));
}
const inTurn = (...prompts: string[]) =>
  script(`const all = []; for (const p of ${JSON.stringify(prompts)}) all.push(await agent(p)); return all`);
const answersTo = (prompts: string[]) => prompts.map((prompt) => `re ${prompt}`);

test("when call 4 of 100 fails, a resume makes one request", async () => {
  failOnly("job 4");
  const first = await pi.run(fanOut(numbered(100)));
  assert.deepEqual([first.calls.completed, first.calls.failed, first.result[3]], [99, 1, null]);

  failOnly();
  const second = await pi.finish(`/workflow resume ${first.runId}`);
  assert.deepEqual(promptsOf(lab), ["job 4"]);
  assert.deepEqual(second.result, answersTo(numbered(100)));
  assert.deepEqual([second.calls.completed, second.calls.replayed, second.resumedFrom], [100, 99, first.runId]);
  assert.deepEqual(second.live, [{ callId: "c4", label: "job 4", reason: "it failed before" }]);
  assert.equal(second.usage.physicalOutput, lab.model.outputTokens);
  assert.equal(second.usage.logicalOutput, first.usage.output + lab.model.outputTokens);
});

test("--keep-finished runs only the rest on the new model, and the dialog counts what will replay", async () => {
  failOnly("c");
  const first = await pi.run(inTurn("a", "b", "c"));
  const resume = async (flags: string) => {
    failOnly();
    await pi.finish(`/workflow resume ${first.runId} --model scripted/small ${flags}`);
    const count = /Resumes: +\w+: (.*)/.exec(pi.dialogs.at(-1).title)?.[1];
    return { count, sent: lab.agentRequests.map(({ prompt, model }) => `${prompt} on ${model}`) };
  };
  assert.deepEqual(await resume("--keep-finished"), {
    count: "2 of its 3 calls can be replayed",
    sent: ["c on small"],
  });
  assert.deepEqual(await resume(""), {
    count: "0 of its 3 calls can be replayed",
    sent: ["a on small", "b on small", "c on small"],
  });
});

test("an edited stage runs again with what depends on it, and labels and phases change nothing", async () => {
  const stages = (verb: string, options = "{}") =>
    script(`const other = await agent("other", ${options})
      return pipeline(["a", "b"], (x) => agent("find " + x, ${options}), (x) => agent("${verb} " + x), (x) => agent("sum " + x))`);
  failOnly();
  const { runId } = await pi.run(stages("check"));
  failOnly();
  const edited = lab.write("edited.js", stages("refute", "{ label: 'new', phase: 'New' }"));
  const { calls } = await pi.finish(`/workflow resume ${runId} --script ${edited}`);
  const expected = ["refute re find a", "refute re find b", "sum re refute re find a", "sum re refute re find b"];
  assert.deepEqual([promptsOf(lab).sort(), calls.replayed], [expected, 3]);
});

test("each option that can change an answer makes its call run again, and the run's limits do not", async () => {
  const options = ["model: 'small'", "thinking: 'high'", "tools: ['read']", "maxTurns: 3", "agentType: 'Explore'", ""];
  const source = (all: string[], limits = {}) =>
    script(`return Promise.all([${all.map((option, at) => `agent("call ${at}", { ${option} })`)}])`, { pi: limits });
  const { runId } = await pi.run(source(options.map(() => "")));
  failOnly();
  const changed = lab.write("options.js", source(options, { budgets: { agent: { maxTurns: 5 } } }));
  await pi.finish(`/workflow resume ${runId} --script ${changed} --budget 100k`);
  assert.deepEqual(promptsOf(lab).sort(), ["call 0", "call 1", "call 2", "call 3", "call 4"]);
});

test("--replay prefix runs everything from the first call that differs", async () => {
  const { runId } = await pi.run(inTurn("a", "b", "c", "d"));
  const edited = lab.write("prefix.js", inTurn("a", "B", "c", "d"));
  for (const [flag, expected] of Object.entries({ "": ["B"], "--replay prefix": ["B", "c", "d"] })) {
    failOnly();
    await pi.finish(`/workflow resume ${runId} --script ${edited} ${flag}`);
    assert.deepEqual(promptsOf(lab), expected);
  }
  assert.match((await pi.command(`/workflow resume ${runId} --replay some`)).text, /"content" or "prefix"/);
});

test("equal fingerprints are served first in, first out, and retry runs just the one that is named", async () => {
  let serial = 0;
  lab.model.respond = () => ({ say: `vote ${++serial}` });
  const { runId } = await pi.run(inTurn("vote", "vote", "vote"));
  const longer = lab.write("votes.js", inTurn("vote", "vote", "vote", "vote"));
  const resumed = await pi.finish(`/workflow resume ${runId} --script ${longer}`);
  assert.deepEqual(resumed.result, numbered(4, "vote"));

  const retried = await pi.finish(`/workflow retry ${resumed.runId} c2`);
  assert.deepEqual(retried.result, ["vote 1", "vote 5", "vote 3", "vote 4"]);
  assert.deepEqual(retried.live, [{ callId: "c2", label: "vote", reason: "it was retried" }]);
  assert.match((await pi.command(`/workflow retry ${runId} vote`)).text, /Several calls are labelled "vote"/);
  assert.match((await pi.command(`/workflow retry ${runId} c9`)).text, /no call "c9". Its calls are c1 to c3/);
});

test("a script that asked again after a failure pays for neither call on resume", async () => {
  lab.model.respond = () => ({ status: 400, times: 1, say: "at last" });
  const { runId } = await pi.run(script(`return (await agent("flaky")) ?? agent("flaky")`));
  failOnly();
  assert.deepEqual([(await pi.finish(`/workflow resume ${runId}`)).result, promptsOf(lab)], ["at last", []]);
});

test("resuming a resumed run loses nothing, not even the calls that it never reached", async () => {
  failOnly("b");
  const first = await pi.run(inTurn("a", "b", "c"));
  failOnly();
  const second = await pi.finish(`/workflow resume ${first.runId} --script ${lab.write("short.js", inTurn("b"))}`);
  rmSync(first.runDir, { recursive: true });
  failOnly();
  const whole = lab.write("whole.js", inTurn("a", "b", "c"));
  const third = await pi.finish(`/workflow resume ${second.runId} --script ${whole}`);
  assert.deepEqual([third.result, promptsOf(lab)], [answersTo(["a", "b", "c"]), []]);
});

test("continuing a run a second time warns before it spends, whatever the consent, and names the run that has the later answers", async () => {
  failOnly("b");
  const { runId } = await pi.run(inTurn("a", "b", "consent is for this script alone"));
  failOnly();
  pi.answer = ({ options }) => options.find((option) => option.startsWith("Always"));
  const second = await pi.finish(`/workflow resume ${runId}`);
  const warning = new RegExp(`The run ${runId} was already continued as ${second.runId}`);
  assert.doesNotMatch(pi.dialogs.at(-1).title, /already continued/);
  assert.match((await pi.finish(`/workflow resume ${runId}`)).warnings[0], warning);
  assert.match(pi.dialogs.at(-1).title, warning);
  pi.resetDialogs();
  assert.deepEqual([(await pi.finish(`/workflow resume ${second.runId}`)).warnings, pi.dialogs], [[], []]);
  const { stderr } = await lab.print(`/workflow resume ${runId}`);
  assert.match(stderr, /Warning: The run \w+ was already continued.*✓ .*The workflow test completed/s);
});

test("a resume uses the stored script, child, args and model, whatever has become of the files", async () => {
  const child = lab.write("child.js", script(`return [await agent("one " + args), await agent("two " + args)]`));
  const parent = lab.write("parent.js", script(`return workflow({ scriptPath: "child.js" }, args)`));
  failOnly("two x");
  const { runId } = await pi.finish(`/workflow run ${parent} --model small x`);
  for (const path of [child, parent]) rmSync(path);
  failOnly();
  assert.deepEqual((await pi.finish(`/workflow resume ${runId}`)).result, ["re one x", "re two x"]);
  assert.deepEqual(
    lab.agentRequests.map(({ prompt, model }) => [prompt, model]),
    [["two x", "small"]],
  );
  assert.deepEqual((await pi.finish(`/workflow resume ${runId} y`)).result, ["re one y", "re two y"]);
});

test("the model resumes with resumeFromRunId, from a prefix of the id", async () => {
  failOnly("b");
  const { runId } = await pi.run(inTurn("a", "b"));
  lab.model.reset();
  const { details } = await pi.tool("workflow_run", { resumeFromRunId: runId.slice(0, 6), confirmRun: true });
  assert.deepEqual([(await pi.outcome(details.runId)).result, promptsOf(lab)], [["re a", "ok"], ["b"]]);
});

test("steering is journaled, reaches the agent, and makes that call run again on resume", async () => {
  const replies = holdReplies(lab, ({ prompt, turn }) => prompt === "b" && turn === 0);
  const runId = await pi.start(`/workflow run ${lab.write("steered.js", inTurn("a", "b", "c"))}`);
  await replies.reach(1);
  await pi.command("/steer c2 Look at the tests too");
  assert.equal(eventsIn(dirOf(lab, runId), "call_steered")[0].text, "Look at the tests too");
  await replies.release("b", { tool: "ls" });
  await pi.outcome(runId);
  assert.ok(lab.agentRequests.some(({ messages }) => messages.at(-1)?.text === "Look at the tests too"));

  for (const [flag, expected] of Object.entries({ "": ["b"], "--replay prefix": ["b", "c"] })) {
    failOnly();
    await pi.finish(`/workflow resume ${runId} ${flag}`);
    assert.deepEqual(promptsOf(lab), expected);
  }
});

const RACES = script(`const seen = []
  const ask = (prompt) => agent(prompt).then((answer) => (seen.push(answer), answer))
  const first = ["a", "b", "c"].map(ask)
  const chain = ask("d").then(() => ask("e after " + seen.length))
  const winner = await Promise.race(first)
  const second = await Promise.race([ask("f for " + winner), chain])
  await Promise.all([...first, chain])
  return { winner, second, seen }`);

/** Runs RACES, and lets the waiting requests finish in the order that `choices` picks. */
async function raceInOrder(choices: number[]) {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(RACES));
  const dir = dirOf(lab, runId);
  const count = (type: string) => eventsIn(dir, type).length;
  for (const [done, choice] of choices.entries()) {
    const isSettled = () => replies.prompts.length > 0 && replies.prompts.length === count("call_queued") - done;
    await until(() => count("run_ended") || isSettled());
    if (count("run_ended")) break;
    await replies.release(replies.prompts.sort()[choice % replies.prompts.length]);
    await until(() => count("run_ended") || count("call_delivered") > done);
  }
  return pi.outcome(runId);
}

test("any order of completion replays to the same result, Promise.race included, from any cut of the journal", async () => {
  const winners = new Set();
  const choices = fc.array(fc.nat(11), { minLength: 6, maxLength: 6 });
  const property = fc.asyncProperty(choices, fc.nat(5), async (order, kept) => {
    const first = await raceInOrder(order);
    winners.add(first.result.winner);
    failOnly();
    const second = await pi.finish(`/workflow resume ${first.runId}`);
    assert.deepEqual([second.result, promptsOf(lab)], [first.result, []]);

    // As if the resumed run had died in the middle of its replay.
    const events = eventsIn(second.runDir);
    const cut = events.indexOf(events.filter(({ type }) => type === "call_delivered").at(kept) ?? events.at(-1));
    const copy = join(second.runDir, "..", `cut${second.runId}`);
    cpSync(second.runDir, copy, { recursive: true });
    writeFileSync(
      join(copy, "journal.jsonl"),
      events.slice(0, cut).reduce((text, event) => `${text}${JSON.stringify(event)}\n`, ""),
    );
    const third = await pi.finish(`/workflow resume cut${second.runId}`);
    assert.deepEqual([third.result, promptsOf(lab)], [first.result, []]);
  });
  await fc.assert(property, { seed: 4, numRuns: 5, endOnFailure: true });
  assert.ok(winners.size > 1, "the orders must really differ");
});

test("of two pis that resume one run at the same moment, one pays and the other is refused", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(inTurn("a")));
  await replies.reach(1);
  await pi.command(`/workflow abort ${runId}`);
  const resumes = [1, 2].map(() => lab.print(`/workflow resume ${runId}`));
  // The winner's reply is held, so the first to exit is the loser.
  const loser = await Promise.race(resumes);
  assert.match(loser.stderr, new RegExp(`The run ${runId} has just been continued as \\w+`));
  replies.open();
  assert.deepEqual((await Promise.all(resumes)).map(({ exitCode }) => exitCode).sort(), [0, 2]);
  assert.equal(lab.agentRequests.length, 2, "the aborted request, and the winner's");
});

test("resuming a run that is still going asks first: no changes nothing, and yes keeps what has finished", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(fanOut(["a", "b", "c"])));
  await replies.release("a");
  await replies.reach(2);
  pi.answer = () => false;
  assert.match((await pi.command(`/workflow resume ${runId}`)).text, /goes on unchanged/);
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "running");

  pi.answer = async (dialog) => {
    if (dialog.method === "confirm") return true;
    // It finishes while the person reads the approval.
    await replies.release("b");
    await journaled(lab, runId, "call_ended", 2);
    return dialog.options[0];
  };
  const successor = await pi.start(`/workflow resume ${runId}`);
  replies.open();
  assert.deepEqual((await pi.outcome(successor)).result, answersTo(["a", "b", "c"]));
  assert.deepEqual(promptsOf(lab).sort(), ["a", "b", "c", "c"]);
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).status, "cancelled");
});
