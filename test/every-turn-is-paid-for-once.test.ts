import assert from "node:assert/strict";
import { test } from "node:test";
import { startServer, startWorker } from "../dev/lab/cluster.ts";
import { Lab, script, until } from "../dev/lab/lab.ts";
import { commitFiles, setPolicy } from "../dev/lab/repository.ts";
import { numbered } from "../dev/lab/runs.ts";
import { afterRequests, outage, widthLimit } from "../dev/scripted-model/faults.ts";
import { manyTurns } from "../dev/scripted-model/script.ts";
import { assertPaidOnce, killPoints, runAndKill, SEEDS } from "./support/kills.ts";

const AGENTS = numbered(3, "agent");
const TURNS = 12;
const KILLS = 2;
/** Both kills together leave each agent some turns. */
const MAX_REQUESTS = 10;

const fanOut = (options: object, pi: object = {}) =>
  script(`return parallel(${JSON.stringify(AGENTS)}.map((p) => () => agent(p, ${JSON.stringify(options)})))`, {
    pi: { ...pi, retry: { baseDelayMs: 20, maxDelayMs: 200 } },
  });

const toolResultsOf = ({ messages }) => messages.filter(({ role }) => role === "tool").map(({ text }) => text);

/** Its answer holds all that its tools have said. A lost edit fails the next, and a repeated one shows in the file. */
function writer(request) {
  const { prompt, turn } = request;
  const path = `${prompt.replace(" ", "-")}.txt`;
  const edit = { path, edits: [{ oldText: "END", newText: `turn ${turn}\nEND` }] };
  if (turn === 0) return { ms: 20, tool: "write", args: { path, content: "END\n" } };
  if (turn === TURNS) return { say: toolResultsOf(request).join("|") };
  return turn % 3 ? { ms: 20, tool: "edit", args: edit } : { ms: 20, tool: "read", args: { path } };
}
const WRITERS = fanOut({ tools: ["read", "write", "edit"] }, { permissions: { write: true } });

const workOf = (lab: Lab, { status, result, failures, warnings, changes, runDir }) => ({
  status,
  result,
  failures,
  warnings: warnings.filter((warning) => !warning.startsWith("Unfinished calls")),
  patches: changes.map(({ changeId, state }) => `${state} ${lab.read(`${runDir}/changes/${changeId}.patch`)}`).sort(),
});

/** Without the requests that the provider turned away, and those that asked whether it was back. */
const paidRequests = (lab: Lab) =>
  lab.agentRequests.filter(
    ({ prompt, outcome, invalid }) => prompt !== "Say OK." && (outcome !== "refused" || invalid),
  );

/** The provider throttles throughout, and goes down with the request before the first kill. */
async function checkKills(t, lab: Lab, respond, seed: number) {
  lab.model.respond = respond;
  const undisturbed = await lab.json("/workflow run job.js --json");
  assert.deepEqual(undisturbed.failures, []);
  for (const each of SEEDS) {
    lab.model.reset();
    lab.model.respond = respond;
    let line = "/workflow run job.js";
    const killed: string[] = [];
    const points = await killPoints(seed + each, KILLS, MAX_REQUESTS);
    lab.model.faults.add(afterRequests(points[0].requests - 1, outage({ ms: 300 })), widthLimit(AGENTS.length - 1));
    for (const point of points) {
      killed.push(await runAndKill(lab, line, point));
      line = `/workflow resume ${killed.at(-1)}`;
    }
    const outcome = await lab.json(`${line} --json`);
    assert.deepEqual(workOf(lab, outcome), workOf(lab, undisturbed), `seed ${each}`);
    const repeats = assertPaidOnce(paidRequests(lab), KILLS);
    const { requests, refused } = lab.model.traffic;
    assert.ok(refused > 0, "no request met a fault");
    t.diagnostic(`seed ${each}: of ${requests} requests, ${refused} were refused and ${repeats} were repeats`);
  }
  return undisturbed;
}

test("readers that are killed at random points go on, with their thinking, and send the same bytes", async (t) => {
  const lab = await Lab.open(t, { wires: true });
  lab.write("README.md", "A line of text.\n".repeat(200));
  const schema = { type: "object", properties: { seen: { type: "string" } }, required: ["seen"] };
  lab.write("job.js", fanOut({ model: "claude/thinker", thinking: "low", schema }));
  const answer = (request) => ({ tool: "StructuredOutput", args: { seen: toolResultsOf(request).join("|") } });
  await checkKills(t, lab, manyTurns(TURNS, { each: { think: 50 }, answer }), 100);
  assert.match(JSON.stringify(lab.agentRequests.at(-1).body.messages[1]), /"signature":"[^"]/);
});

test("writers that are killed at random points go on with their files, and make each edit once", async (t) => {
  const lab = await Lab.open(t);
  commitFiles(lab, { "README.md": "A project", "job.js": WRITERS });
  setPolicy(lab);
  const { changes } = await checkKills(t, lab, writer, 200);
  assert.equal(changes.length, AGENTS.length);
});

test("on a cluster, writers go on after their run is killed, and on another worker after theirs is", async (t) => {
  const lab = await Lab.open(t);
  commitFiles(lab, { "README.md": "A project", "job.js": WRITERS });
  setPolicy(lab);
  const server = await startServer(lab);
  const cluster = { url: server.urlWithPassword };
  lab.settings({ cluster });
  let worker = await startWorker(lab, cluster);
  const undisturbed = await checkKills(t, lab, writer, 300);

  for (const seed of SEEDS) {
    lab.model.reset();
    lab.model.respond = writer;
    const [{ requests }] = await killPoints(400 + seed, 1, 2 * MAX_REQUESTS);
    // What the lost requests had reserved must not use up a budget that the job fits in.
    const running = lab.json("/workflow run job.js --json --budget 20k");
    await until(() => lab.agentRequests.length >= requests);
    worker.process.kill("SIGKILL");
    worker = await startWorker(lab, cluster);
    assert.deepEqual(workOf(lab, await running), workOf(lab, undisturbed), `seed ${seed}`);
    const repeats = assertPaidOnce(lab.agentRequests, 1);
    t.diagnostic(`seed ${seed}, lost worker: ${repeats} of ${lab.agentRequests.length} requests were repeats`);
  }
});
