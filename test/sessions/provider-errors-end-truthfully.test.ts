import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import { Lab, plan, script, until } from "../../dev/lab/lab.ts";
import { fanOut, holdReplies, numbered } from "../../dev/lab/runs.ts";
import { afterRequests, badKey, spentAccount, tokenBucket } from "../../dev/scripted-model/faults.ts";
import { sharedOwnPi, stopClock } from "../support/own-pi.ts";

const { lab, pi } = await sharedOwnPi([], {
  wires: true,
  models: [{ id: "main" }, { id: "threaded", api: "anthropic-messages", compat: { supportsMessageThreads: true } }],
});
const QUICK = { retry: { baseDelayMs: 5 } };
const ONE_TRY = { retry: { maxAttempts: 1 } };

test("a bad key and a spent account halt the run on each wire, and say which it was", async () => {
  for (const model of ["claude/main", "gpt/main", "gemini/main"]) {
    for (const [expected, fault] of Object.entries({ auth: badKey, quota: spentAccount })) {
      lab.model.reset();
      lab.model.faults.add(fault());
      const { status, error } = await pi.run(fanOut(numbered(4), { maxConcurrency: 1 }, { model }));
      assert.deepEqual(
        { model, status, kind: error?.kind, requests: lab.model.requests.length },
        { model, status: "failed", kind: expected, requests: 2 },
      );
      assert.doesNotMatch(error.message, /[{}]/);
    }
  }
});

test("a prompt that a gateway blocks, and one 429 that speaks of a quota, cost the other calls nothing", async () => {
  const refusals = {
    "job 2": { status: 403, error: "Request blocked" },
    "job 4": { status: 429, error: "Allocated quota exceeded", times: 1 },
  };
  lab.model.respond = ({ prompt }) => refusals[prompt];
  const { status, calls, failures, usage } = await pi.run(fanOut(numbered(8), QUICK), "--max-cost 1");
  assert.deepEqual(
    { status, completed: calls.completed, failures: failures.map(({ kind, message }) => [kind, message]) },
    { status: "completed", completed: 7, failures: [["provider", "403 Request blocked (other requests were served)"]] },
  );
  const probes = lab.agentRequests.filter(({ prompt }) => prompt === "Say OK.").length;
  assert.deepEqual({ probes, input: usage.input }, { probes: 2, input: lab.model.inputTokens });
});

test("an empty reply after a tool call is followed up in the same conversation, twice at most", async () => {
  const read = { tool: "ls", args: {} };
  lab.model.respond = ({ prompt, messages }) => {
    if (messages.at(-1).role === "tool" || prompt === "mute") return { say: "" };
    return messages.some(({ role }) => role === "tool") ? { say: "done" } : read;
  };
  for (const model of ["claude/main", "gemini/main"]) {
    lab.model.requests = [];
    const { result, failures } = await pi.run(fanOut(["slips", "mute"], {}, { model }));
    const kinds = failures.map(({ kind }) => kind);
    assert.deepEqual([result, kinds, lab.agentRequests.length], [["done", null], ["empty_answer"], 6], model);
  }
});

test("reasoning that the provider no longer takes is left out, and later reasoning is kept", async () => {
  for (const [model, mark] of [
    ["gpt/thinker", '"encrypted_content"'],
    ["claude/thinker", '"signature"'],
  ]) {
    lab.model.reset();
    const reasoningsIn = ({ body }) => JSON.stringify(body.input ?? body.messages).split(mark).length - 1;
    lab.model.respond = () => {
      const count = lab.model.requests.length;
      if (count === 3) return { status: 400, error: "The encrypted content could not be verified." };
      return count < 5 ? { think: 20, tool: "ls", args: { limit: count } } : { say: "done" };
    };
    const { result, warnings } = await pi.run(fanOut(["a"], ONE_TRY, { model, effort: "high" }));
    assert.deepEqual([result, lab.agentRequests.map(reasoningsIn)], [["done"], [0, 1, 2, 0, 1]], model);
    assert.match(warnings.join(), /sent again without its stored reasoning/);
  }
});

test("once throttled, a request asks for what like calls need, and for more if that cuts its reply", async () => {
  lab.model.respond = ({ prompt }) =>
    prompt === "job 2" ? { status: 429, times: 1 } : prompt === "job 3" ? { words: 9000 } : undefined;
  const { calls } = await pi.run(fanOut(numbered(3), { ...QUICK, maxConcurrency: 1 }, { model: "gpt/main" }));
  assert.deepEqual(
    [calls.completed, lab.agentRequests.map(({ cap }) => cap)],
    [3, [16_384, 16_384, 8192, 8192, 16_384]],
  );
});

test("on Anthropic's message threads a call goes on after an expiry, a refusal, a resume and a fork", async () => {
  const body = `await agent("study", { as: "study" })
    return parallel(["x", "y"].map((name) => () => agent(name, { from: "study" })))`;
  let isBroken = true;
  lab.model.respond = ({ turn, messages }) => {
    if (lab.model.requests.length === 3) return { status: 429 };
    if (turn === 1) lab.model.threads.expire();
    if (turn === 4 && isBroken) return { status: 400 };
    if (turn < 5 || turn === 6) return { tool: "ls", args: { limit: 9 + turn } };
    return {
      say: messages.flatMap(({ role, text }) => (role === "user" ? text : role === "tool" ? "." : [])).join(""),
    };
  };
  const first = await pi.run(script(body, { pi: QUICK }), "--model scripted/threaded");
  isBroken = false;
  const { result } = await pi.finish(`/workflow resume ${first.runId}`);
  assert.deepEqual(result, ["study.....x.", "study.....y."]);
  const served = lab.agentRequests.filter(({ outcome }) => outcome === "served");
  assert.deepEqual(served.map(({ turn, body }) => `${turn} ${body.thread.type}`).sort(), [
    ...["0 create", "1 continue", "2 create", "3 continue", "4 create", "5 continue"],
    ...["6 create", "6 create", "7 continue", "7 continue"],
  ]);
});

test("credentials that are gone when the agent starts halt the run as auth", async (t) => {
  const path = join(lab.agentDir, "models.json");
  const saved = lab.read(path);
  t.after(() => void lab.write(path, saved));
  const { providers } = JSON.parse(saved);
  lab.write(path, { providers: { claude: { ...providers.claude, apiKey: "$A_KEY_THAT_IS_NOT_SET" } } });
  const { status, error } = await pi.run(fanOut(["a"], {}, { model: "claude/main" }));
  assert.deepEqual({ status, kind: error?.kind }, { status: "failed", kind: "auth" });
  assert.match(error.message, /has no credentials for claude/);
});

test("Gemini's limit per minute loses nothing, though it speaks of quota and billing", async () => {
  lab.model.faults.add(afterRequests(2, tokenBucket({ size: 2, perSecond: 1, startsEmpty: true })));
  const { status, result } = await pi.run(fanOut(numbered(3), {}, { model: "gemini/main" }));
  assert.deepEqual({ status, result }, { status: "completed", result: ["ok", "ok", "ok"] });
  assert.ok(lab.model.traffic.refused > 0, "Nothing was refused");
});

test("a function call that Gemini garbles is asked for again", async () => {
  lab.model.respond = () => (lab.model.requests.length === 1 ? { tool: "read", rawArgs: "{" } : { say: "done" });
  const { result } = await pi.run(fanOut(["a"], { retry: { baseDelayMs: 1 } }, { model: "gemini/main" }));
  assert.deepEqual(result, ["done"]);
});

describe("silence", () => {
  /** Before the headers, or after them. */
  const THINKERS = [
    ["claude/thinker", "ms"],
    ["gpt/thinker", "ms"],
    ["gemini/2.5-pro", "ms"],
    ["gemini/2.5-pro", "silentMs"],
  ];

  test("thinking in silence outlasts pi's idle timeout, through the user's proxy", async (t) => {
    const own = await Lab.open(t, { wires: true, piSettings: { httpIdleTimeoutMs: 100 } });
    let tunnels = 0;
    const proxy = createServer().on("connect", (_request, socket) => {
      tunnels++;
      const upstream = connect(Number(new URL(own.model.url).port), "127.0.0.1");
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      for (const end of [socket, upstream]) end.on("error", () => {});
      socket.pipe(upstream).pipe(socket);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => void proxy.close());
    own.env.HTTP_PROXY = `http://127.0.0.1:${(proxy.address() as any).port}`;
    // That timeout is pi's, and is looked at once a second.
    const calls = THINKERS.map(([model, silence]) => [plan({ think: 100, [silence]: 2000 }), model]);
    const body = `return parallel(${JSON.stringify(calls)}.map(([p, model]) => () => agent(p, { model, effort: "high" })))`;
    const { result, failures } = await own.json(
      `/workflow run --json ${own.write("think.js", script(body, { pi: ONE_TRY }))}`,
    );
    assert.deepEqual({ result, failures }, { result: ["ok", "ok", "ok", "ok"], failures: [] });
    assert.equal(own.model.requests.length, 4, "A request was sent again");
    assert.ok(tunnels > 0, "The proxy was not used");
  });

  for (const [model, silence] of THINKERS)
    test(`thinking in silence outlasts stallMinutes (${model}, ${silence})`, async (t) => {
      const clock = stopClock(t);
      lab.settings({ stallMinutes: 1 / 60 });
      lab.model.respond = () => ({ think: 100, [silence]: 600_000 });
      const runId = await pi.start(pi.lineFor(fanOut(["a"], ONE_TRY, { model, effort: "high" })));
      await until(() => lab.model.open === 1);
      await clock.outlast(1000);
      await clock.outlast(1000);
      assert.deepEqual(
        lab.model.requests.map(({ outcome }) => outcome),
        [undefined],
      );
      await pi.command(`/workflow abort ${runId}`);
      await until(() => lab.model.open === 0);
    });

  test("a pi that was suspended for longer than its stall and time limits loses no work", async (t) => {
    const clock = stopClock(t);
    const replies = holdReplies(lab);
    const source = fanOut(["a", "b"], ONE_TRY, { timeoutMs: 900_000 });
    const runId = await pi.start(pi.lineFor(source, "--timeout 15m"));
    await replies.reach(2);
    clock.freeze(3_600_000);
    clock.skip(0);
    replies.open();
    const { result, failures } = await pi.outcome(runId);
    assert.deepEqual({ result, failures }, { result: ["re a", "re b"], failures: [] });
    assert.equal(lab.model.requests.length, 2, "A request was sent again");
  });

  test("a thinking model's request that gets its headers and then no byte is sent again within the run's time", async () => {
    await pi.run(fanOut(["load the client"], {}, { model: "gemini/2.5-pro" }));
    lab.model.reset();
    // As by default, twelve stalls are the whole run's time.
    lab.settings({ stallMinutes: 1 / 60 });
    lab.model.respond = () => (lab.model.requests.length === 1 ? { think: 100, silentMs: 60_000 } : undefined);
    const { result } = await pi.run(fanOut(["a"], QUICK, { model: "gemini/2.5-pro" }), "--timeout 12s");
    assert.deepEqual([result, lab.agentRequests.map(({ outcome }) => outcome)], [["ok"], ["aborted", "served"]]);
  });
});
