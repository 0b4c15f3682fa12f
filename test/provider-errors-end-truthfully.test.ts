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

const { lab, pi } = await sharedPi([], { wires: true });
const ONE_TRY = { retry: { maxAttempts: 1 } };

test("a bad key and a spent account halt the run on each wire, and say which it was", async () => {
  for (const model of ["claude/main", "gpt/main", "gemini/main"]) {
    for (const [expected, fault] of Object.entries({ auth: badKey, quota: spentAccount })) {
      lab.model.reset();
      lab.model.faults.add(fault());
      const { status, error } = await pi.run(fanOut(numbered(4), { maxConcurrency: 1 }, { model }));
      assert.deepEqual(
        { model, status, kind: error?.kind, requests: lab.model.requests.length },
        { model, status: "failed", kind: expected, requests: 1 },
      );
      assert.doesNotMatch(error.message, /[{}]/);
    }
  }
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

  test("a model that may think and never answers is given up in the end", async () => {
    await pi.run(fanOut(["wake the host"], {}, { model: "gpt/thinker" }));
    lab.settings({ stallMinutes: 0.005 });
    holdReplies(lab, ({ prompt }) => prompt === "never");
    const { failures } = await pi.run(fanOut(["never"], ONE_TRY, { model: "gpt/thinker" }));
    assert.equal(failures[0]?.kind, "stalled");
  });
});
