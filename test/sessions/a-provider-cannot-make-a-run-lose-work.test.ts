import assert from "node:assert/strict";
import { test } from "node:test";
import { Lab, until } from "../../dev/lab/lab.ts";
import { commitFiles, read, setPolicy, write, writing } from "../../dev/lab/repository.ts";
import { echo, eventsIn, fanOut, journaled, numbered } from "../../dev/lab/runs.ts";
import {
  afterRequests,
  drops,
  type Fault,
  lasting,
  outage,
  tokenBucket,
  usageLimit,
  widthLimit,
} from "../../dev/scripted-model/faults.ts";
import { manyTurns } from "../../dev/scripted-model/script.ts";
import { DEFAULT_SETTINGS } from "../../runtime/library/settings.ts";
import { sharedOwnPi } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], { wires: true });
commitFiles(lab, { "README.md": "the note", "index.js": "// index\n" });
setPolicy(lab);
const HOUR = 3_600_000;
/** Only the waits are shortened. The number of tries is the default. */
const QUICK = { retry: { baseDelayMs: 20, maxDelayMs: 200 } };

async function assertNothingIsLost(model: string, calls: number, turns: number, respond = manyTurns(turns - 1)) {
  lab.model.respond = respond;
  const prompts = numbered(calls);
  const { status, result, failures } = await pi.run(fanOut(prompts, QUICK), `--model ${model}`);
  const paid = lab.agentRequests.filter(({ prompt, outcome }) => prompt.startsWith("job") && outcome === "served");
  assert.deepEqual(
    { status, failures, result, paid: paid.length },
    { status: "completed", failures: [], result: prompts.map((prompt) => `re ${prompt}`), paid: calls * turns },
  );
  assert.ok(lab.model.traffic.requests > calls * turns, "no request met the fault");
}

const emptiedBucket = (at?: "stream-start") =>
  afterRequests(6, lasting(1000, tokenBucket({ size: 6, perSecond: 5, startsEmpty: true, at })));

const FAULTS = {
  "claude/main": {
    "529, also inside a stream": () => [
      afterRequests(12, outage({ ms: 400 })),
      afterRequests(18, outage({ ms: 300, at: "stream-start" })),
    ],
    "a usage limit that resets": () => [afterRequests(12, usageLimit({ resetsInMs: 1000 }))],
  },
  "gpt/main": {
    "an outage of 500s": () => [afterRequests(12, outage({ ms: 600, kind: "server-error" }))],
    "a token bucket that is reported inside the stream": () => [emptiedBucket("stream-start")],
  },
  "gemini/main": {
    "a per-minute quota": () => [emptiedBucket()],
    "connections that drop in mid-stream": () => [drops({ share: 0.2, at: "mid-stream" })],
  },
  "scripted/main": {
    "a gateway that takes 2 at once, and drops some": () => [widthLimit(2, { status: 503 }), drops({ share: 0.1 })],
  },
};
for (const [model, cases] of Object.entries(FAULTS)) {
  for (const [name, faultsOf] of Object.entries(cases)) {
    test(`${model}: ${name} loses no call and repeats no paid reply`, async () => {
      lab.model.faults.add(...faultsOf());
      await assertNothingIsLost(model, 8, 3);
    });
  }
}

const WHOLE_JOB = writing(
  `const [file] = await agent.files("*.md");
  const asked = agent.askUser("Which colour?", { schema: { enum: ["red", "green"] } });
  await agent("study " + (await agent.read(file)), { as: "study", label: "study" });
  const schema = { type: "object", properties: { heard: { type: "string" } }, required: ["heard"] };
  const views = await parallel(["x", "y", "z"].map((name) => () => agent("view " + name, { from: "study", schema })));
  const gate = "node --check index.js";
  await parallel(["a", "b"].map((name) => () => agent("add " + name, { tools: ["read", "write"], gate })));
  return { colour: await asked, views, index: await agent.read("index.js") }`,
  { ...QUICK, onConflict: "resolve" },
);

/** Keeps no state, so a request that is sent again gets the same reply. */
function playWholeJob({ messages, tools }) {
  const said = messages.filter(({ role }) => role === "user").map(({ text }) => text);
  const last = messages.at(-1);
  if (said[0].startsWith("add")) {
    if (last.role === "user") return said[1] ? read("index.js") : write("index.js", `// index\n// ${said[0]}\n`);
    const merged = last.text.replace(/^[<=>]{7}.*\n/gm, "");
    return merged === last.text ? { say: "added" } : write("index.js", merged);
  }
  if (last.role === "user" && tools.read) return read("README.md");
  return tools.StructuredOutput ? { tool: "StructuredOutput", args: { heard: said.join() } } : { say: "studied" };
}

async function runAndFollowUp(model: string, faultsOf: () => Fault[]) {
  lab.model.reset();
  lab.model.respond = (request) => ({ ...playWholeJob(request), streamMs: 20, deltas: 4 });
  const switchOff = lab.model.faults.add(...faultsOf());
  const first = await pi.run(WHOLE_JOB, `--model ${model} --max-cost 5`);
  const { callId } = eventsIn(first.runDir, "call_queued").find(({ label }) => label === "study");
  switchOff();
  lab.model.faults.add(...faultsOf());
  const second = await pi.finish(`/workflow followup ${first.runId} ${callId} look again`);
  const paid = lab.agentRequests.filter(({ prompt, outcome }) => prompt !== "Say OK." && outcome === "served");
  return {
    outcomes: [first, second].map(({ status, failures, result }) => ({ status, failures, result })),
    paid: paid.map(({ prompt, turn }) => `${prompt} ${turn}`).sort(),
  };
}

// FAULT_SEEDS=20 tries that many seeds, and takes the wires in turn.
test("forks, a question, gates, a conflict and a follow-up end under mixed faults as they do without", async () => {
  const models = Object.keys(FAULTS);
  const calm = await runAndFollowUp(models[0], () => []);
  assert.deepEqual(calm.outcomes[1], {
    status: "completed",
    failures: [],
    result: {
      colour: "red",
      views: [..."xyz"].map((name) => ({ heard: `study the note,look again,view ${name}` })),
      index: "// index\n// add a\n// add b\n",
    },
  });
  for (let seed = 0; seed < Number(process.env.FAULT_SEEDS ?? 1); seed++) {
    const model = models[seed % models.length];
    const troubled = await runAndFollowUp(model, () => [
      afterRequests(seed % 13, outage({ ms: 200 })),
      widthLimit(2),
      drops({ share: 0.2, seed, at: "mid-stream" }),
    ]);
    assert.deepEqual(troubled, calm, `seed ${seed}, ${model}`);
    assert.ok(lab.model.traffic.refused > 0, "no request met a fault");
  }
});

test("a provider that takes 4 requests at once refuses at most a fifth of a default run's", async () => {
  lab.model.faults.add(widthLimit(4));
  const calls = 64;
  let taken = 0;
  // Replies leave one by one, and only a full provider. If they outran a slow pi, a fifth request would find room,
  // and the run would be right to widen. None leaves during the first burst, whose last refusals would then narrow the
  // run to 3 for a while, so that the provider would never be full again.
  const respond = async (request) => {
    const fullAt = Math.min(++taken + 3, calls);
    await until(() => taken >= fullAt && lab.model.traffic.refused >= DEFAULT_SETTINGS.maxConcurrent - 4);
    return { ...echo(request), ms: 15 };
  };
  await assertNothingIsLost("scripted/main", calls, 1, respond);
  const { refused, requests } = lab.model.traffic;
  assert.ok(refused <= 0.2 * requests, `${refused} of ${requests} were refused`);
});

test("the request that checks a provider is tiny, is one that a thinking model takes, and is counted", async () => {
  lab.model.respond = ({ prompt }) => (prompt === "flawed" ? { status: 500 } : undefined);
  for (const model of ["claude/thinker", "gpt/thinker", "gemini/2.5-pro"]) {
    const { failures, usage } = await pi.run(fanOut(["flawed"], QUICK, { thinking: "high" }), `--model ${model}`);
    const { prompt, outcome, cap, billed } = lab.agentRequests.at(-2);
    assert.deepEqual(
      { model, prompt, outcome, cap, input: usage.input + usage.cacheWrite, kind: failures[0].kind },
      { model, prompt: "Say OK.", outcome: "served", cap: 16, input: billed.input, kind: "provider" },
    );
  }
});

test("a server that is not listening is waited for, and status says why and until when", async () => {
  const listenAgain = lab.model.refuseConnections();
  const runId = await pi.start(pi.lineFor(fanOut(numbered(4), QUICK), "--wait 2h"));
  await journaled(lab, runId, "wait_started");
  const { status, waiting } = await pi.json(`/workflow status ${runId} --json`);
  const { text } = await pi.command(`/workflow status ${runId}`);
  await listenAgain();
  assert.deepEqual(
    { status, hours: Math.round((Date.parse(waiting.until) - Date.now()) / HOUR) },
    { status: "running", hours: 2 },
  );
  assert.match(waiting.reason, /^scripted\/main serves nobody: .*onnection/);
  assert.match(text, /Waiting until .*\d\d:\d\d:\d\d at the latest: scripted\/main serves nobody/);
  assert.equal((await pi.outcome(runId)).calls.completed, 4);
  assert.equal((await pi.json(`/workflow status ${runId} --json`)).waiting, null);
});

test("with a UI a usage limit of hours is waited out, and the widget says so", async () => {
  lab.model.faults.add(usageLimit({ resetsInMs: 4 * HOUR }));
  const since = pi.events.length;
  const runId = await pi.start(pi.lineFor(fanOut(numbered(2)), "--model claude/main"));
  const widget = await pi.waitFor(({ widgetLines }) => widgetLines?.join().includes("asks for a wait"), since);
  await pi.command(`/workflow abort ${runId}`);
  assert.match(
    widget.widgetLines.join("\n"),
    /waiting .*\n +Waiting until .*\d\d:\d\d:\d\d: claude\/main asks for a wait/,
  );
});

test("with no UI, stderr tells of a wait, and a reset beyond the wait ends the run with its time", async (t) => {
  const own = await Lab.open(t, { wires: true });
  own.write("job.js", fanOut(numbered(4)));
  own.model.faults.add(usageLimit({ resetsInMs: 1000 }), afterRequests(2, usageLimit({ resetsInMs: 4 * HOUR })));
  const { status, error, calls, exitCode, stderr } = await own.json(
    "/workflow run job.js --model claude/main --concurrency 1 --json",
  );
  assert.deepEqual(
    {
      status,
      exitCode,
      kind: error.kind,
      completed: calls.completed,
      hours: Math.round((Date.parse(error.resetsAt) - Date.now()) / HOUR),
    },
    { status: "failed", exitCode: 1, kind: "quota", completed: 2, hours: 4 },
  );
  assert.match(stderr, /↻ Waiting until .*: claude\/main asks for a wait/);
});

test("--timeout and --wait take a time with its unit", async () => {
  for (const flag of ["--wait 10", "--timeout 0", "--timeout soon", "--wait 2y"]) {
    const { text } = await pi.command(pi.lineFor(fanOut(["a"]), flag));
    assert.match(text, /must be a time .*such as 90s, 10m or 1h30m/, flag);
  }
  lab.model.respond = () => new Promise(() => {});
  const { error } = await pi.run(fanOut(["a"]), "--timeout 0.2S --wait 0");
  assert.equal(error.message, "The run's time, 200ms, is up.");
});
