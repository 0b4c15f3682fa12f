// The scripted model against pi's own clients, in this process.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { completeSimple } from "@earendil-works/pi-ai/compat";
import { until } from "../../dev/lab/lab.ts";
import {
  afterRequests,
  badKey,
  drops,
  Faults,
  lasting,
  only,
  outage,
  spentAccount,
  tokenBucket,
  usageLimit,
  widthLimit,
} from "../../dev/scripted-model/faults.ts";
import { manyTurns } from "../../dev/scripted-model/script.ts";
import { ScriptedModel } from "../../dev/scripted-model/server.ts";

const user = (content: string) => ({ role: "user", content, timestamp: 0 });
const toolOf = (parameters: object) => ({ name: "read", description: "Reads", parameters });
const READ = toolOf({ type: "object", properties: { path: { type: "string" } } });
const resultOf = ({ content }) => ({
  role: "toolResult",
  toolCallId: content.at(-1).id,
  toolName: "read",
  content: [{ type: "text", text: "the file" }],
  timestamp: 0,
});

async function open(t, name: string) {
  const server = await ScriptedModel.start();
  t.after(() => server.close());
  const [provider, id] = name.split("/");
  const config =
    provider === "scripted" ? server.providerConfig([{ id, reasoning: true }]) : server.wireConfig(provider);
  const model = { ...config.models.find((each) => each.id === id), provider, api: config.api, baseUrl: config.baseUrl };
  const ask = (options = {}, context = {}) =>
    completeSimple(
      model,
      { systemPrompt: "Be brief.", messages: [user("job")], tools: [READ], ...context },
      { apiKey: "none", reasoning: "medium", maxRetries: 0, ...options },
    );
  return { server, ask };
}

const OPENAI_WORDS = {
  overloaded: /503.*overloaded/s,
  rate: /429.*try again in [\d.]+s/s,
  usage: /429.*usage limit/s,
  key: /401.*Incorrect API key/s,
  spent: /429.*exceeded your current quota/s,
};
const WORDS = {
  "scripted/thinker": OPENAI_WORDS,
  "gpt/thinker": OPENAI_WORDS,
  "claude/thinker": {
    overloaded: /529.*overloaded_error/,
    rate: /429.*per minute/,
    usage: /429.*account's rate limit/,
    key: /401.*authentication_error/,
    spent: /400.*credit balance/,
  },
  "gemini/2.5-pro": {
    overloaded: /503.*UNAVAILABLE/s,
    rate: /PerMinute.*retryDelay/s,
    usage: /PerDay.*retryDelay\W+47s/s,
    key: /API_KEY_INVALID/,
    spent: /429.*credits are depleted/s,
  },
};

for (const [name, words] of Object.entries(WORDS)) {
  describe(name, () => {
    test("an agent thinks, reads and answers, and pi counts what was billed", async (t) => {
      const { server, ask } = await open(t, name);
      server.respond = manyTurns(2, { each: { think: 50, streamMs: 8 } });
      const messages = [user("job")];
      let dollars = 0;
      for (const turn of [0, 1, 2]) {
        const reply = await ask({}, { messages });
        assert.equal(reply.stopReason, turn < 2 ? "toolUse" : "stop", reply.errorMessage);
        const { input, output, cacheRead, cacheWrite, cost } = reply.usage;
        assert.deepEqual({ input, output, cacheRead, cacheWrite }, server.requests[turn].billed);
        assert.equal(reply.content[0].thinking, name === "gpt/thinker" ? "" : "hmm ".repeat(50));
        const { text, arguments: args } = reply.content[1];
        assert.deepEqual(text ?? args, turn < 2 ? { path: "README.md", limit: 2000 + turn } : "re job");
        dollars += cost.total;
        messages.push(reply, resultOf(reply));
      }
      assert.equal(server.traffic.dollars.toFixed(9), dollars.toFixed(9));
      assert.partialDeepStrictEqual(server.requests[2], { system: "Be brief.", turn: 2, lastToolResult: "the file" });
      assert.equal(server.traffic.repeats, 0);
      await ask();
      assert.equal(server.traffic.repeats, 1);
    });

    test("thinking counts against the cap", async (t) => {
      const { server, ask } = await open(t, name);
      server.respond = () => ({ think: 1500, words: 64_000 });
      const reply = await ask({ maxTokens: 2000, reasoning: "low" });
      assert.equal(reply.stopReason, "length", reply.errorMessage);
      assert.equal(reply.usage.output, server.requests[0].cap);
      assert.equal(reply.content[1].text.length / 4, reply.usage.output - 1500);
    });

    test("hidden thinking is billed as far as it got when its request is aborted", async (t) => {
      const { server, ask } = await open(t, name);
      server.respond = () => ({ think: 6000, hidesThinking: true, silentMs: 60_000 });
      const stop = new AbortController();
      const reply = ask({ signal: stop.signal });
      await until(() => server.outputTokens > 0);
      stop.abort();
      assert.equal((await reply).stopReason, "aborted");
      await until(() => server.traffic.aborted === 1);
      assert.ok(server.outputTokens < 6000, `${server.outputTokens} tokens were billed`);
    });

    test("broken arguments reach pi as broken", async (t) => {
      const { server, ask } = await open(t, name);
      server.respond = () => ({ tool: "read", rawArgs: '{"path":"src/b' });
      const reply = await ask();
      if (name.startsWith("gemini")) assert.match(reply.errorMessage, /MALFORMED_FUNCTION_CALL/);
      else assert.ok(reply.content[0].argumentsError, JSON.stringify(reply));
    });

    test("each fault fails a request in the service's words, until it is switched off", async (t) => {
      const { server, ask } = await open(t, name);
      const cutOff = /terminated|connection error|fetch failed/i;
      const cases = [
        [outage(), words.overloaded],
        [outage({ at: "stream-start" }), /overloaded/i],
        [outage({ at: "mid-stream" }), /overloaded/i],
        [outage({ kind: "server-error", status: 502 }), /502/],
        [drops(), cutOff],
        [drops({ at: "mid-stream" }), cutOff],
        [widthLimit(0), /429/],
        [tokenBucket({ size: 0, perSecond: 0.25 }), words.rate],
        [usageLimit({ resetsInMs: 3_600_000 }), words.usage],
        [badKey(), words.key],
        [spentAccount(), words.spent],
      ];
      for (const [fault, expected] of cases) {
        const switchOff = server.faults.add(fault);
        assert.match((await ask()).errorMessage ?? "no error", expected);
        switchOff();
      }
      const listenAgain = server.refuseConnections();
      assert.match((await ask()).errorMessage, cutOff);
      await listenAgain();
      assert.equal((await ask()).stopReason, "stop");
      assert.partialDeepStrictEqual({ ...server.traffic }, { refused: 9, broken: 2, served: 1, repeats: 0 });
      const paidFor = server.requests.filter(({ billed }) => billed.input > 0).map(({ outcome }) => outcome);
      assert.deepEqual(paidFor, ["broken", "broken", "served"]);
    });
  });
}

test("a request that the service would not take is refused", async (t) => {
  const schema = (fields: object) => (body) => {
    const [tool] = body.tools;
    Object.assign(tool.input_schema ?? tool.parameters, fields);
  };
  const marked = { type: "text", text: "a", cache_control: { type: "ephemeral" } };
  const cases = {
    "claude/thinker": [
      [(body) => (body.thinking.budget_tokens = 1023), /equal to 1024/],
      [(body) => (body.max_tokens = body.thinking.budget_tokens), /must be greater than/],
      [schema({ type: "array" }), /should be 'object'/],
      [schema({ oneOf: [{}] }), /at the top level/],
      [schema({ properties: { "a b": {} } }), /Property keys/],
      [schema({ properties: { pair: { items: [{}, {}] } } }), /draft 2020-12/],
      [(body) => (body.system = Array(5).fill(marked)), /maximum of 4/],
      [(body) => body.messages.pop(), /without `tool_result`/],
      [(body) => (body.messages[1].content[0].thinking = "other"), /Invalid `signature`/],
    ],
    "gpt/thinker": [
      [(body) => (body.max_output_tokens = 15), /value >= 16/],
      [(body) => (body.reasoning.effort = "none"), /'none' is not supported/],
      [schema({ properties: { files: { type: "array" } } }), /'properties', 'files'\), array schema missing items/],
      [(body) => body.input.pop(), /No tool output/],
      [(body) => (body.input[2].encrypted_content = "other"), /could not be verified/],
    ],
    "gemini/2.5-pro": [
      [(body) => (body.config.thinkingConfig.thinkingBudget = 0), /only works in thinking mode/],
      [(body) => (body.config.thinkingConfig.thinkingBudget = 127), /between 128 and 32768/],
      [(body) => (body.contents[2].parts = [{ text: "go on" }]), /number of function response parts/],
      [(body) => (body.contents[1].parts[1].thoughtSignature = "AAAA"), /Corrupted thought signature/],
    ],
  };
  for (const [name, changes] of Object.entries(cases)) {
    const { server, ask } = await open(t, name);
    server.respond = () => ({ think: 5, tool: "read" });
    const first = await ask();
    const messages = [user("job"), first, resultOf(first)];
    const tooLong = await ask({}, { messages: [user("abc ".repeat(200_001))] });
    assert.match(tooLong.errorMessage ?? "no error", /too long|exceeds the/);
    for (const [change, expected] of changes) {
      const onPayload = (payload) => {
        const body = JSON.parse(JSON.stringify(payload));
        change(body);
        return body;
      };
      assert.match((await ask({ onPayload }, { messages })).errorMessage ?? "no error", expected);
    }
  }
});

test("Anthropic's cache is read once a reply has begun, and loses its messages when the thinking changes", async (t) => {
  const { ask } = await open(t, "claude/thinker");
  const context = { systemPrompt: "rule ".repeat(1600), messages: [user("text ".repeat(4000))] };
  const first = (await ask({}, context)).usage;
  assert.ok(first.cacheWrite > 7000 && first.cacheRead === 0, JSON.stringify(first));
  assert.partialDeepStrictEqual((await ask({}, context)).usage, { cacheRead: first.cacheWrite, cacheWrite: 0 });
  const changed = (await ask({ reasoning: "low" }, context)).usage;
  assert.ok(changed.cacheRead > 2000 && changed.cacheWrite > 5000, JSON.stringify(changed));

  const together = await open(t, "claude/thinker");
  together.server.respond = () => until(() => together.server.requests.length === 2).then(() => ({}));
  for (const { usage } of await Promise.all([together.ask({}, context), together.ask({}, context)]))
    assert.equal(usage.cacheRead, 0);
});

describe("faults with no server", () => {
  const kindsAt = (fault, times: number[]) => {
    const faults = new Faults();
    faults.add(fault);
    return times.map((now) => faults.admit({}, now)?.kind ?? "ok");
  };

  test("a fault that ends by itself lasts from the first request that meets it", () => {
    assert.deepEqual(kindsAt(lasting(50, badKey()), [100, 149, 150]), ["bad-key", "bad-key", "ok"]);
    const late = afterRequests(1, outage({ ms: 50 }));
    assert.deepEqual(kindsAt(late, [0, 100, 149, 150]), ["ok", "overloaded", "overloaded", "ok"]);
    assert.deepEqual(kindsAt(usageLimit({ resetsInMs: 50 }), [100, 149, 150]), ["usage-limit", "usage-limit", "ok"]);
  });

  test("a bucket's stated wait is enough for one request", () => {
    const bucket = tokenBucket({ size: 1, perSecond: 3 });
    assert.equal(bucket({ now: 0 }), undefined);
    const { waitMs } = bucket({ now: 0 });
    assert.deepEqual(kindsAt(bucket, [waitMs - 1, waitMs, waitMs]), ["rate-limit", "ok", "rate-limit"]);
  });

  test("a seed drops the same share of the same requests", () => {
    const dropped = (seed: number) => kindsAt(drops({ share: 0.25, seed }), Array(1000).fill(0));
    assert.deepEqual(dropped(7), dropped(7));
    assert.notDeepEqual(dropped(7), dropped(8));
    const count = dropped(7).filter((kind) => kind === "dropped").length;
    assert.ok(count > 200 && count < 300, `${count} of 1000 were dropped`);
  });

  test("a width limit counts the open requests that it applies to, and no refused one", () => {
    const faults = new Faults<string>();
    faults.add(only((request) => request.startsWith("a"), widthLimit(2)));
    const refused = (...requests: string[]) => requests.filter((request) => faults.admit(request, 0));
    assert.deepEqual(refused("b1", "a1", "a2", "a3", "b2"), ["a3"]);
    faults.release("a1");
    assert.deepEqual(refused("a4", "a5"), ["a5"]);
  });
});
