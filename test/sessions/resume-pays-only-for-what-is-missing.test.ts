import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { test } from "node:test";
import { script } from "../../dev/lab/lab.ts";
import { dirOf, echo, eventsIn, fanOut, holdReplies, journaled, numbered, promptsOf } from "../../dev/lab/runs.ts";
import runControls from "../fixtures/run-controls.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], { extensions: [runControls] });

/** From now on every prompt is echoed, but these, which fail for good. Earlier requests are forgotten. */
function failOnly(...prompts: string[]) {
  lab.model.reset();
  lab.model.respond = (request) => (prompts.includes(request.prompt) ? { status: 400 } : echo(request));
}
const inTurn = (...prompts: string[]) =>
  script(`const all = []; for (const p of ${JSON.stringify(prompts)}) all.push(await agent(p)); return all`);
const answersTo = (prompts: string[]) => prompts.map((prompt) => `re ${prompt}`);

test("when call 4 of 10 fails, a resume makes one request", async () => {
  failOnly("job 4");
  const first = await pi.run(fanOut(numbered(10)));
  assert.deepEqual(
    { completed: first.calls.completed, failed: first.calls.failed, fourth: first.result[3] },
    { completed: 9, failed: 1, fourth: null },
  );

  failOnly();
  const second = await pi.finish(`/workflow resume ${first.runId}`);
  assert.deepEqual(promptsOf(lab), ["job 4"]);
  assert.deepEqual(second.result, answersTo(numbered(10)));
  assert.deepEqual(
    { completed: second.calls.completed, replayed: second.calls.replayed, runId: second.runId },
    { completed: 10, replayed: 9, runId: first.runId },
  );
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

test("continuing a run that another has gone on from warns before it spends, whatever the consent, and names the run that has the later answers", async () => {
  failOnly("b");
  const { runId } = await pi.run(inTurn("a", "b", "consent is for this script alone"));
  failOnly();
  pi.answer = ({ options }) => options.find((option) => option.startsWith("Always"));
  const second = await pi.finish(`/workflow rerun ${runId}`);
  const warning = new RegExp(`The run ${runId} was already continued as ${second.runId}`);
  assert.doesNotMatch(pi.dialogs.at(-1).title, /already continued/);
  assert.match((await pi.finish(`/workflow resume ${runId}`)).warnings[0], warning);
  assert.match(pi.dialogs.at(-1).title, warning);
  pi.resetDialogs();
  assert.deepEqual([(await pi.finish(`/workflow resume ${second.runId}`)).warnings, pi.dialogs], [[], []]);
  const { stderr } = await lab.print(`/workflow resume ${runId}`);
  assert.match(stderr, /Warning: The run \w+ was already continued.*The workflow test completed/s);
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

  // Other args make a new run, and leave this one's answer steered.
  for (const [tail, expected] of Object.entries({ "--replay prefix other": ["b", "c"], "": ["b"] })) {
    failOnly();
    await pi.finish(`/workflow resume ${runId} ${tail}`);
    assert.deepEqual(promptsOf(lab), expected);
  }
});

test("of two pis that resume one run at the same moment, one pays and the other is refused", async () => {
  const replies = holdReplies(lab);
  const runId = await pi.start(pi.lineFor(inTurn("a")));
  await replies.reach(1);
  await pi.command(`/workflow abort ${runId}`);
  const resumes = [1, 2].map(() => lab.print(`/workflow resume ${runId}`));
  // The winner's reply is held, so the first to exit is the loser.
  const loser = await Promise.race(resumes);
  assert.match(loser.stderr, new RegExp(`The run ${runId} (has just been continued|is still going)`));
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
  assert.equal(await pi.start(`/workflow resume ${runId}`), runId);
  replies.open();
  assert.deepEqual((await pi.outcome(runId)).result, answersTo(["a", "b", "c"]));
  assert.deepEqual(promptsOf(lab).sort(), ["a", "b", "c", "c"]);
  assert.equal(eventsIn(dirOf(lab, runId), "run_ended").length, 1, "a watcher would have seen the run end in between");
});
