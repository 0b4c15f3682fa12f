import assert from "node:assert/strict";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { streamSimple } from "@earendil-works/pi-ai/api/anthropic-messages";
import { streamSimple as streamResponses } from "@earendil-works/pi-ai/api/openai-responses";
import * as fc from "fast-check";
import { withCacheMarks } from "../../runtime/agents/host/cache-marks.ts";
import { SharedStarts } from "../../runtime/engine/wait/shared-starts.ts";
import { testModel } from "../support/engine.ts";
import { ManualClock } from "../support/time.ts";

const PREAMBLE = { key: "like agents", length: 0, minLength: 4096 };

function marksOf(prompts: string[], preamble = PREAMBLE) {
  const starts = new SharedStarts(new ManualClock());
  return prompts.map((prompt) => starts.add(prompt, preamble)).map((start) => start.chooseMarks());
}

/** What pi would send to Anthropic. It ends there, before any connection. */
async function payloadOf(prompt: string, cacheMarks: number[], options: object) {
  const tool = { name: "read", description: "Reads", parameters: { type: "object", properties: {} } };
  const messages: any[] = [
    { role: "system", content: "You work.", toolsAdded: [tool], timestamp: 0 },
    { role: "user", content: [{ type: "text", text: prompt }], cacheMarks, timestamp: 0 },
  ];
  let payload;
  const onPayload = (built) => {
    payload = built;
    throw new Error("seen");
  };
  const model = testModel("claude/main", { api: "anthropic-messages", baseUrl: "http://127.0.0.1" });
  const request = withCacheMarks([model, { messages } as any, { apiKey: "key", ...options, onPayload }]);
  await (streamSimple as any)(...request).result();
  return payload;
}

const part = fc
  .tuple(fc.constantFrom("a line\n", "words ", "x", "😀", "y😀", "\n", "a\r\n"), fc.integer({ min: 0, max: 3000 }))
  .map(([unit, times]) => unit.repeat(times));
/** Prompts that are put together from a few parts share starts at many depths. */
const prompts = fc
  .array(part, { minLength: 3, maxLength: 3 })
  .chain((parts) => fc.array(fc.array(fc.constantFrom(...parts, "?"), { maxLength: 5 }), { maxLength: 6 }))
  .map((all) => all.map((parts) => `Task: ${parts.join("")}`));

test("marks change no text, make no blank block, and are four at most, also with a subscription's token", () =>
  fc.assert(
    fc.asyncProperty(prompts, fc.constantFrom("key", "sk-ant-oat-test"), async (texts, apiKey) => {
      for (const [index, marks] of marksOf(texts).entries()) {
        const payload = await payloadOf(texts[index], marks, { apiKey });
        const blocks = payload.messages[0].content;
        assert.equal(blocks.map(({ text }) => text).join(""), texts[index]);
        assert.ok(
          blocks.every(({ text }) => text.trim() && text.isWellFormed()),
          "a block is blank or broken",
        );
        assert.ok(
          blocks.every(({ cache_control }) => cache_control),
          "a block has no mark",
        );
        assert.ok(payload.system.at(-1).cache_control, "the system prompt has lost its mark");
        assert.ok(JSON.stringify(payload).split('"cache_control"').length - 1 <= 4, "too many marks");
      }
    }),
    { seed: 14, numRuns: 60 },
  ));

test("a prompt is marked only where another begins the same", () =>
  fc.assert(
    fc.property(prompts, (texts) => {
      for (const [index, marks] of marksOf(texts).entries())
        for (const mark of marks)
          assert.ok(texts.some((other, at) => at !== index && other.startsWith(texts[index].slice(0, mark))));
    }),
    { seed: 14, numRuns: 100 },
  ));

test("groups that share more than all do get a second mark, at the end of a line", () => {
  const [all, red, blue] = ["for all\n", "for red\n", "so blue\n"].map((line) => line.repeat(1024));
  const marks = marksOf([`${all}${red}1`, `${all}${red}2`, `${all}${blue}3`, "alone\n".repeat(5000)]);
  assert.deepEqual(marks, [[8192, 16_384], [8192, 16_384], [8192], []]);
});

test("marks keep the user's cache retention, and there are none if caching is off", async () => {
  const marksWith = async (cacheRetention: string) =>
    (await payloadOf("shared\nown", [7], { cacheRetention })).messages[0].content.map((block) => block.cache_control);
  assert.deepEqual(await marksWith("long"), Array(2).fill({ type: "ephemeral", ttl: "1h" }));
  assert.deepEqual(await marksWith("none"), [undefined]);
});

test("like agents send OpenAI one session header, which its cache follows under Sign in with ChatGPT", async () => {
  const model = testModel("openai/gpt", { api: "openai-responses", baseUrl: "http://127.0.0.1" });
  const sent: Headers[] = [];
  const fetch = async (_url, init) => {
    sent.push(new Headers(init.headers));
    return new Response("", { status: 400 });
  };
  for (const sessionId of ["a", "b"]) {
    const messages = [{ role: "user", content: sessionId, timestamp: 0 }];
    await (streamResponses as any)(
      ...withCacheMarks([model, { messages } as any, { apiKey: "k", sessionId, fetch }]),
    ).result();
  }
  const distinct = (name: string) => new Set(sent.map((headers) => headers.get(name))).size;
  assert.deepEqual([distinct("session-id"), distinct("x-client-request-id")], [1, 2]);
});

test("siblings wait for a first token that takes 20 seconds, but not for ever", () => {
  const clock = new ManualClock();
  const starts = new SharedStarts(clock);
  const [first, second] = ["a", "b"].map((end) => starts.add("study ".repeat(22_000) + end, PREAMBLE));
  for (const start of [first, second]) start.chooseMarks();
  first.noteSent();
  clock.skip(20_000);
  assert.ok(second.wait, "after 20 seconds");
  clock.skip(100_000);
  assert.equal(second.wait, undefined, "after two minutes");
});

test("what is kept of large prompts is a few hundredths of their size", () => {
  setFlagsFromString("--expose-gc");
  const collectGarbage = runInNewContext("gc");
  // The flags are part of the key of Node's compile cache.
  setFlagsFromString("--no-expose-gc");
  function liveBytes() {
    collectGarbage();
    return process.memoryUsage().heapUsed;
  }
  const starts = new SharedStarts(new ManualClock());
  const before = liveBytes();
  for (let index = 0; index < 200; index++) starts.add(`${index}${"x".repeat(200_000)}`, PREAMBLE);
  assert.ok(liveBytes() - before < 4e6);
  assert.deepEqual(starts.add(`7${"x".repeat(5119)}?`, PREAMBLE).chooseMarks(), [5120]);
});
