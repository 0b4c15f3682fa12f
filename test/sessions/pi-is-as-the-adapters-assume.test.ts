// Each use of something that pi does not promise, tried on the installed pi. A failure names the workaround to revisit.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as options from "@earendil-works/pi-ai/api/simple-options";
import {
  createAgentSession,
  DefaultResourceLoader,
  getPackageDir,
  ModelRegistry,
  ModelRuntime,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { Lab, plan } from "../../dev/lab/lab.ts";
import * as agents from "../../runtime/agents/host/pi-workarounds.ts";
import { refuseOldPi } from "../../runtime/pi/version.ts";
import * as users from "../../runtime/pi/workarounds.ts";

const PI_DIST = join(getPackageDir(), "dist");
const AI_DIST = new URL(".", import.meta.resolve("@earendil-works/pi-ai")).pathname;

async function openSession(t, { extension = (_pi: any) => {}, isRelayed = false } = {}) {
  const lab = await Lab.open(t);
  const { project: cwd, agentDir } = lab;
  const runtime = await ModelRuntime.create({
    authPath: join(agentDir, "auth.json"),
    modelsPath: join(agentDir, "models.json"),
  });
  const model = runtime.getModel("scripted", "main");
  const settingsManager = SettingsManager.inMemory({ retry: { enabled: false } });
  const resourceLoader = new DefaultResourceLoader({
    ...{ cwd, agentDir, settingsManager, noExtensions: true, noSkills: true },
    extensionFactories: [extension],
  });
  await agents.loadOrThrow(resourceLoader);
  const { session } = await createAgentSession({
    ...{ cwd, agentDir, settingsManager, resourceLoader, sessionManager: SessionManager.inMemory(cwd) },
    model: isRelayed ? { ...model, provider: "elsewhere" } : model,
    modelRuntime: agents.sessionViewOf(runtime, () => isRelayed),
  });
  t.after(() => session.dispose());
  const sent: any[] = [];
  const send = session.agent.streamFunction;
  session.agent.streamFunction = (...request) => {
    sent.push(request);
    return send(...request);
  };
  return { lab, runtime, model, session, send, sent };
}

test("a pi before the oldest is refused by its version, and a program that has pi built in is not", async (t) => {
  const lab = await Lab.open(t);
  const check = (name: string, version: string) => () => {
    lab.write("package.json", { name, version });
    refuseOldPi(lab.project);
  };
  const pi = "@earendil-works/pi-coding-agent";
  assert.throws(check(pi, "1.9.1"), /need pi 1\.10\.0 or later, and this is 1\.9\.1\. Run: pi update/);
  for (const passes of [check(pi, "1.10.0"), check(pi, "2.0.0"), check("a-bundle", "1.0.0")])
    assert.doesNotThrow(passes);
});

test("sessionViewOf and completedOptions: a session with no credentials gets as far as its request", async (t) => {
  const { lab, session, send, sent } = await openSession(t, { isRelayed: true });
  await session.prompt("Hello");
  assert.equal(sent.length, 1);
  const completed = await agents.completedOptions(send, sent[0]);
  assert.equal(sent[0][2].timeoutMs, undefined);
  assert.equal(typeof completed.timeoutMs, "number");
  assert.equal(lab.model.requests.length, 0);
});

test("runWithNoMessage: a session asks again and gains no message", async (t) => {
  const { session, sent } = await openSession(t);
  await session.prompt("Hello");
  await agents.runWithNoMessage(session);
  assert.equal(sent.length, 2);
  assert.equal(session.messages.filter(({ role }) => role === "user").length, 1);
});

test("copyContextOnlyForHandlers: the copy is spared, and a handler still has its say", async (t) => {
  const plain = await openSession(t);
  agents.copyContextOnlyForHandlers(plain.session);
  const message = { role: "user", content: "Hello", timestamp: 0 };
  assert.equal((await plain.session.agent.transformContext([message]))[0], message);

  const extension = (pi) => pi.on("context", () => ({ messages: [{ ...message, content: "Edited" }] }));
  const edited = await openSession(t, { extension });
  agents.copyContextOnlyForHandlers(edited.session);
  assert.equal((await edited.session.agent.transformContext([message]))[0].content, "Edited");
});

test("pinTools and replaceSystemPrompt: the model gets just what we gave", async (t) => {
  const { session, sent } = await openSession(t);
  const parameters = { type: "object", properties: {} };
  const execute = async () => ({ content: [{ type: "text", text: "pinned" }] });
  agents.pinTools(session, [{ name: "ours", label: "ours", description: "Ours", parameters, execute }]);
  agents.replaceSystemPrompt(session, "Our prompt.", [{ path: "RULES.md", content: "Our rules." }]);
  session.setActiveToolsByName(["bash"]);
  await session.prompt(plan({ tool: "ours", args: {} }, { echoTool: true }));
  const context = JSON.stringify(sent[0][1]);
  assert.match(context, /Our prompt\..*Our rules\./);
  assert.doesNotMatch(context, /"name":"bash"/);
  assert.equal(session.getLastAssistantText(), "pinned");
});

test("turnOffCacheWarming: pi's warmer asks the method that we replace", async (t) => {
  const { session } = await openSession(t);
  session.settingsManager.setCacheWarmingMode("idle");
  agents.turnOffCacheWarming(session);
  const asked = t.mock.method(session.settingsManager, "getCacheWarmingMode");
  await session.prompt("Hello");
  assert.deepEqual(new Set(asked.mock.calls.map(({ result }) => result)), new Set(["off"]));
});

test("backdateCompaction: the entry that pi hands out is the one that it reads", () => {
  const manager = SessionManager.inMemory();
  const kept = manager.appendMessage({ role: "user", content: "Hello", timestamp: 1 });
  agents.backdateCompaction(manager, manager.appendCompaction("Summary", kept, 10), 5);
  const summary = manager.buildSessionContext().messages.find(({ role }) => role === "compactionSummary");
  assert.equal(summary?.timestamp, 5);
});

test("shutDownExtensions: an extension hears of it, and would not from dispose", async (t) => {
  let heard = 0;
  const { session } = await openSession(t, { extension: (pi) => pi.on("session_shutdown", () => void heard++) });
  await agents.shutDownExtensions(session);
  session.dispose();
  assert.equal(heard, 1);
});

test("runnerOf, asRunnerFor and isActive: a context leads to its runner, until it is replaced", async (t) => {
  const { session, model } = await openSession(t);
  const ctx = session.extensionRunner.createContext();
  assert.equal(users.runnerOf(ctx), session.extensionRunner);
  const other = { ...model, id: "other" };
  assert.equal(users.asRunnerFor(other, session.extensionRunner).createContext().model, other);
  assert.equal(users.isActive(ctx), true);
  session.dispose();
  assert.equal(users.isActive(ctx), false);
});

test("outlivingItsSession: a retired registry still sends", async (t) => {
  const { runtime, model } = await openSession(t);
  const registry = new ModelRegistry(runtime);
  const context = { messages: [{ role: "user", content: "Hello", timestamp: 0 }] };
  const endOf = async (through: ModelRegistry) => (await through.streamSimple(model, context).result()).stopReason;
  runtime.dispose();
  assert.notEqual(await endOf(registry), "stop");
  assert.equal(await endOf(users.outlivingItsSession(registry)), "stop");
});

test("the amounts that we copy are pi's", () => {
  assert.deepEqual(agents.BUDGETS, options.DEFAULT_THINKING_BUDGETS);
  assert.equal(agents.MIN_ANSWER_TOKENS, options.MIN_ANSWER_TOKENS);
  const room = options.clampMaxTokensToContext({ contextWindow: 10_000 }, { messages: [] }, 10_000);
  assert.equal(agents.WINDOW_MARGIN_TOKENS, 10_000 - room);
});

test("the words that we look for are pi's", () => {
  const errorIn = (path: string, pattern: RegExp) => pattern.exec(readFileSync(path, "utf8"))?.[1] ?? "";
  const text = errorIn(join(PI_DIST, "core/tools/find.js"), /new Error\("(fd [^"]*)"/);
  assert.equal(agents.missingProgramIn({ content: [{ text }] }), "fd");
  const errorMessage = errorIn(join(AI_DIST, "api/bedrock-converse-stream.js"), /["`](Custom fetch[^"`]*)/);
  assert.ok(agents.hasRefusedFetch({ api: "a-wire-of-this-test" }, { errorMessage }));
  const beforeText = errorIn(join(AI_DIST, "utils/json-parse.js"), /argumentsError: `.*\}(\\n.*)\$\{json\}`/);
  assert.equal(beforeText.replaceAll("\\n", "\n"), agents.BEFORE_TEXT);
});

test("NO_IDLE_TIMEOUT: a request with it goes through the dispatcher that pi has set up", async (t) => {
  const { model } = await openSession(t);
  const { configureHttpDispatcher } = await import(join(PI_DIST, "core/http-dispatcher.js"));
  configureHttpDispatcher();
  const dispatch = t.mock.method(globalThis[Symbol.for("undici.globalDispatcher.1")], "dispatch");
  await (await fetch(`${model.baseUrl}/models`, agents.NO_IDLE_TIMEOUT)).text();
  assert.equal(dispatch.mock.calls[0]?.arguments[0].bodyTimeout, 0);
});
