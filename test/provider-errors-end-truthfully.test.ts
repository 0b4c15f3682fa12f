import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Lab, plan, script } from "../dev/lab/lab.ts";
import { fanOut, holdReplies, numbered } from "../dev/lab/runs.ts";
import { afterRequests, badKey, spentAccount, tokenBucket } from "../dev/scripted-model/faults.ts";
import { sharedPi } from "./support/shared-pi.ts";

const { lab, pi } = await sharedPi([], {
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

// They mostly wait, each in a pi of its own.
describe("silence", { concurrency: true }, () => {
  test("thinking in silence outlasts stallMinutes and pi's idle timeout, through the user's proxy", async (t) => {
    const own = await Lab.open(t, { wires: true, piSettings: { httpIdleTimeoutMs: 1000 } });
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
    const calls = [
      [plan({ ms: 7000 }), "claude/thinker"],
      [plan({ ms: 7000 }), "gpt/thinker"],
      [plan({ ms: 7000 }), "gemini/2.5-pro"],
      [plan({ think: 100, silentMs: 7000 }), "gemini/2.5-pro"],
    ];
    const body = `return parallel(${JSON.stringify(calls)}.map(([p, model]) => () => agent(p, { model, effort: "high" })))`;
    const patient = await own.rpc();
    // A host that loads a provider's client gives no sign of life, and on a busy machine that takes seconds.
    await patient.run(
      script(`await parallel(${JSON.stringify(calls)}.map(([, model]) => () => agent("wake", { model })))`),
    );
    own.model.reset();
    // Six seconds, with a sign of life every 1.5: the rest is what the machine may stall for.
    own.settings({ stallMinutes: 0.1 });
    const { result, failures } = await patient.run(script(body, { pi: ONE_TRY }));
    assert.deepEqual({ result, failures }, { result: ["ok", "ok", "ok", "ok"], failures: [] });
    assert.equal(own.model.requests.length, 4, "A request was sent again");
    assert.ok(tunnels > 0, "The proxy was not used");
  });

  test("a pi that was suspended for longer than its stall and time limits loses no work", async (t) => {
    const own = await Lab.open(t);
    const suspended = await own.rpc();
    await suspended.run(fanOut(["wake the host"]));
    own.model.reset();
    own.settings({ stallMinutes: 0.1 });
    const replies = holdReplies(own);
    const source = fanOut(["a", "b"], ONE_TRY, { model: "scripted/deep-thinker", effort: "high", timeoutMs: 15_000 });
    const runId = await suspended.start(`${suspended.lineFor(source)} --timeout 15s`);
    await replies.reach(2);

    suspended.child.kill("SIGSTOP");
    await sleep(16_000);
    suspended.child.kill("SIGCONT");
    // The model is still thinking when pi has rung its overdue timers.
    await suspended.request({ type: "get_state" });
    await sleep(300);
    replies.open();
    const { result, failures } = await suspended.outcome(runId);
    assert.deepEqual({ result, failures }, { result: ["re a", "re b"], failures: [] });
    assert.equal(own.model.requests.length, 2, "A request was sent again");
  });

  test("a thinking model's request that gets its headers and then no byte is sent again within the run's time", async () => {
    await pi.run(fanOut(["wake the host"], {}, { model: "gemini/2.5-pro" }));
    lab.model.reset();
    // As by default, twelve stalls are the whole run's time.
    lab.settings({ stallMinutes: 1 / 60 });
    lab.model.respond = () => (lab.model.requests.length === 1 ? { think: 100, silentMs: 60_000 } : undefined);
    const { result } = await pi.run(fanOut(["a"], QUICK, { model: "gemini/2.5-pro" }), "--timeout 12s");
    assert.deepEqual([result, lab.agentRequests.map(({ outcome }) => outcome)], [["ok"], ["aborted", "served"]]);
  });
});
