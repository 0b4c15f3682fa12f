import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { descendantsOf, stillAlive } from "../dev/lab/processes.ts";
import { echo, eventsIn, numbered, promptsOf } from "../dev/lab/runs.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const twoStages = (items: string[]) =>
  `pipeline(${JSON.stringify(items)}, (item) => agent(item), (answer) => agent("check " + answer))`;
const [OWN, CHILDS] = [numbered(8, "own"), numbered(4, "child's")];
const PROMPTS = [...OWN, ...CHILDS].flatMap((item) => [item, `check re ${item}`]);
const RESULT = [CHILDS, OWN].map((items) => items.map((item) => `re check re ${item}`));

/**
 * After so many more calls have ended, with others on their way; or, for none, while the run replays and starts its
 * agent host. The engine's tests break a journal off at every line.
 */
const KILL_POINTS = [{ calls: 3 }, { calls: 0, delayMs: 0 }, { calls: 1 }, { calls: 0, delayMs: 250 }, { calls: 4 }];

/** By the journal, or by a stored reply whose call had not ended yet. */
function answeredPrompts(dir: string): string[] {
  const completed = eventsIn(dir, "call_ended").flatMap(({ callId, status }) => (status === "completed" ? callId : []));
  const transcripts = readdirSync(join(dir, "agents"));
  const hasReply = (name: string) =>
    /"role":"assistant".*"mark".*\n/.test(readFileSync(join(dir, "agents", name), "utf8"));
  const wasAnswered = (callId: string) =>
    completed.includes(callId) || transcripts.some((name) => name.split("-").at(-2) === callId && hasReply(name));
  return eventsIn(dir, "call_queued").flatMap(({ callId, prompt }) => (wasAnswered(callId) && prompt.value) || []);
}

test("killed at 5 points, pi leaves no process, and a new pi pays only for what the journal lacks", async (t) => {
  const lab = await Lab.open(t);
  lab.write("child.js", script(`return ${twoStages(CHILDS)}`, { name: "child" }));
  lab.write("parent.js", script(`return Promise.all([workflow("child.js"), ${twoStages(OWN)}])`));
  const answered = new Set<string>();
  const answersIn = (dir: string) => eventsIn(dir, "call_ended").filter(({ value }) => value).length;
  let killed: any;
  let slowestExitMs = 0;

  // Each pi resumes the run, and is the next to be killed.
  for (const { calls, delayMs } of KILL_POINTS) {
    let sent = 0;
    lab.model.reset();
    lab.model.respond = (request) => (++sent <= calls * 2 ? { ...echo(request), ms: sent * 5 } : new Promise(() => {}));
    const previous = killed?.runId;
    const ended = killed ? answersIn(killed.dir) : 0;
    const pi = lab.pi(["-p", previous ? `/workflow resume ${previous}` : "/workflow run parent.js"]);
    const { runId, dir } = await until(() =>
      indexRuns(lab.agentDir).find(({ rawRecord }) => rawRecord.owner?.pid === pi.pid),
    );
    if (calls === 0) await sleep(delayMs);
    else await until(() => answersIn(dir) >= ended + calls);
    // Frozen first, so that it starts no process between the look and the kill.
    process.kill(pi.pid as number, "SIGSTOP");
    const children = descendantsOf(pi.pid as number);
    assert.ok(calls === 0 || children.length > 0);
    process.kill(pi.pid as number, "SIGKILL");
    const killedAt = Date.now();
    await pi;
    await until(() => stillAlive(children).length === 0, "the agent host to exit by itself");
    slowestExitMs = Math.max(slowestExitMs, Date.now() - killedAt);

    assert.deepEqual(
      promptsOf(lab).filter((prompt) => answered.has(prompt)),
      [],
    );
    for (const prompt of answeredPrompts(dir)) answered.add(prompt);
    killed = { runId, dir };
  }
  t.diagnostic(`${answered.size} calls were journaled; the slowest host was gone after ${slowestExitMs} ms`);
  assert.ok(answered.size > 0 && answered.size < PROMPTS.length);

  const pi = await lab.rpc();
  const hint = await pi.waitFor(({ method }) => method === "notify");
  assert.match(hint.message, new RegExp(`^The workflow test was interrupted .* /workflow resume ${killed.runId}$`));
  lab.model.reset();
  lab.model.respond = echo;
  assert.deepEqual((await pi.finish(`/workflow resume ${killed.runId}`)).result, RESULT);
  assert.deepEqual(promptsOf(lab).sort(), PROMPTS.filter((prompt) => !answered.has(prompt)).sort());
});
