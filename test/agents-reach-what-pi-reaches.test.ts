import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, beforeEach, test } from "node:test";
import { execa } from "execa";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { descendantsOf } from "../dev/lab/processes.ts";
import { ScriptedModel } from "../dev/scripted-model/server.ts";

const fixture = (name: string) => join(import.meta.dirname, "fixtures", name);
const lab = await Lab.open({ after });
lab.env.GATEWAY_CONFIG = JSON.stringify(lab.model.providerConfig());
const pi = await lab.rpc(["-e", fixture("providers-extension.ts")]);
beforeEach(async () => {
  lab.model.reset();
  await pi.command("/undo");
});

const asking = (model: string, prompt = "p") =>
  script(`return agent(${JSON.stringify(prompt)}, { model: "${model}" })`);

async function requestOf(model: string, flags = "") {
  assert.deepEqual((await pi.run(asking(model), flags)).failures, []);
  return lab.agentRequests.at(-1);
}

/** Starts an agent of two turns, and waits until the model holds its first request. */
async function startHeld(model: string) {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  lab.model.respond = () => promise;
  const runId = await pi.start(pi.lineFor(asking(model, plan({ tool: "ls" }, { say: "done" }))));
  await until(() => lab.model.open === 1);
  return { runId, release: () => resolve(undefined) };
}

test("a provider serves agents whenever it was registered, and no host loads its extension", async () => {
  for (const name of ["at-load", "at-start"])
    assert.equal((await requestOf(`${name}/main`)).authorization, `Bearer ${name}-key`);
  await pi.command("/late");
  const { authorization, system } = await requestOf("late/main");
  assert.equal(authorization, "Bearer late-key");
  assert.doesNotMatch(system, /For the user alone/);
  assert.deepEqual(new Set(lab.read(join(lab.home, "loads")).trim().split("\n")), new Set([String(pi.child.pid)]));
});

test("an extension's own stream function is used, with what it has learned since it was loaded", async () => {
  await pi.command("/own-stream typed-secret");
  const { result, usage } = await pi.run(asking("own-stream/main"));
  assert.equal(result, "ok");
  assert.equal(lab.agentRequests[0].authorization, "Bearer typed-secret");
  assert.equal(usage.output, lab.model.outputTokens);
});

test("an override of a provider's address and headers holds from an agent's next request", async (t) => {
  const proxy = await ScriptedModel.start();
  t.after(() => proxy.close());
  const { runId, release } = await startHeld("scripted/main");
  await pi.command(`/override ${proxy.url}`);
  release();
  assert.equal((await pi.outcome(runId)).result, "done");
  assert.deepEqual(
    proxy.requests.map(({ turn, headers }) => ({ turn, route: headers["x-route"] })),
    [{ turn: 1, route: "proxy" }],
  );
});

test("hooks see an agent's request and response, and the agent's model, but add no tool and lift no cap", async () => {
  const plain = await requestOf("scripted/small", "--max-tokens 5000");
  await pi.command("/hook");
  const { body, headers, tools, cap } = await requestOf("scripted/small", "--max-tokens 5000");
  assert.equal(body.user, "for small");
  assert.equal(headers["x-hooked"], "yes");
  assert.deepEqual(await pi.json("/seen"), [200, "small"]);
  assert.deepEqual(tools, plain.tools);
  assert.ok(cap < 5000, `the request allowed ${cap} tokens`);
  assert.equal(headers["user-agent"], plain.headers["user-agent"]);
});

test("a relayed request fails with the provider's own cause", async () => {
  lab.model.respond = () => ({ status: 401 });
  const { error } = await pi.run(asking("at-load/main", "one"));
  assert.equal(error.kind, "auth");
});

test("a relayed request is given up when its host dies, and when its run is aborted", async () => {
  const { runId } = await startHeld("at-load/main");
  for (const host of descendantsOf(pi.child.pid as number)) process.kill(host, "SIGKILL");
  await until(() => lab.agentRequests.length === 2 && lab.model.open === 1, "only the second host's request");
  await pi.command(`/workflow abort ${runId}`);
  await until(() => lab.model.open === 0, "the stopped run's request to close");
});

test("after /new a run keeps its provider, and gets the hooks of the new session", async () => {
  await pi.command("/late");
  const { runId, release } = await startHeld("late/main");
  await pi.request({ type: "new_session" });
  release();
  assert.equal((await pi.outcome(runId)).result, "done");
  assert.equal(lab.agentRequests[1].body.user, "for main");
});

test("a launch warns if the session's hooks are out of reach, and its agents still work", async (t) => {
  const home = await Lab.open(t);
  // As in a session of another copy of pi, the runner does not use this copy's method.
  home.write(
    "foreign.ts",
    `import { ExtensionRunner } from "@earendil-works/pi-coding-agent";
    export default (pi) => pi.on("session_start", (_event, ctx) => {
      const { assertActive } = ExtensionRunner.prototype;
      ExtensionRunner.prototype.assertActive = function () { this.assertActive = assertActive; };
      void ctx.cwd;
      ExtensionRunner.prototype.assertActive = assertActive;
    });`,
  );
  const other = await home.rpc(["-e", join(home.project, "foreign.ts")]);
  const { result, warnings } = await other.run(asking("scripted/main"));
  assert.equal(result, "ok");
  assert.match(warnings.join(), /skip your extensions' provider hooks/);
});

async function embedded(owner, env = (_home: Lab) => ({})) {
  const home = await Lab.open(owner);
  rmSync(join(home.agentDir, "models.json"));
  const line = `/workflow run --json ${home.write("flow.js", script('return agent("p")', { pi: { retry: { maxAttempts: 1 } } }))}`;
  const provider = JSON.stringify({ ...home.model.providerConfig(), apiKey: undefined });
  const { stdout } = await execa(process.execPath, [fixture("embedding-program.mjs"), provider, line], {
    cwd: home.project,
    env: { ...home.env, ...env(home) },
    extendEnv: false,
    reject: false,
  });
  assert.equal(home.read(join(home.home, "starts")), "started\n", "the program must run only once");
  return { outcome: JSON.parse(stdout), requests: home.agentRequests };
}

test("in a program that embeds pi, agents use its model, its key and its inline hook", async (t) => {
  const { outcome, requests } = await embedded(t);
  assert.equal(outcome.result, "ok");
  assert.equal(requests[0].authorization, "Bearer key-in-memory");
  assert.equal(requests[0].body.user, "inline");
});

test("a program that has pi without its command is told so", async (t) => {
  const { outcome } = await embedded(t, (home) => {
    home.write("package.json", { name: "a-bundle", version: "1.0.0" });
    return { PI_PACKAGE_DIR: home.project };
  });
  assert.match(outcome.failures[0].message, /has pi built in without its command.*set PI_PACKAGE_DIR/);
});
