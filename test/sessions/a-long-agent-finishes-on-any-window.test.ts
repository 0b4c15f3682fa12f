import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { read } from "../../dev/lab/repository.ts";
import type { ModelRequest, Step } from "../../dev/scripted-model/script.ts";
import { answerIn } from "../../runtime/agents/host/answer-text.ts";
import { fairShare } from "../../runtime/agents/host/cut-results.ts";
import { hostedAgents } from "../support/hosted.ts";

const WINDOWS = [4096, 8192, 32_768, 128_000];
const models = WINDOWS.map((contextWindow) => ({ id: `w${contextWindow}`, contextWindow }));
const { lab, attempt } = await hostedAgents({ models, wires: true });
const TASK = "Study the files. Never touch billing/.";

function files(count: number, bytes: number) {
  const lineOf = (file: number, line: number) => `file ${file} line ${line + 1} `.padEnd(59, "x");
  return Array.from({ length: count }, (_, file) => {
    const lines = Array.from({ length: bytes / 60 }, (_, line) => lineOf(file, line));
    lab.write(`f${file}.txt`, lines.join("\n"));
    return read(`f${file}.txt`);
  });
}
const atOnce = ([first, ...also]: Step[]): Step => ({ ...first, also });

/** A provider that refuses what does not fit. Its summaries forget the task. */
function serve(steps: Step[], charactersPerToken = 4) {
  const left = [...steps];
  lab.model.respond = ({ tools, inputTokens, model }) => {
    const [tokens, window] = [Math.ceil((inputTokens * 4) / charactersPerToken), Number(model.slice(1))];
    if (tokens > window) return { status: 400, error: `prompt is too long: ${tokens} tokens > ${window} maximum` };
    return tools.read ? (left.shift() ?? { say: "done" }) : { say: "I have read some files." };
  };
}
const turns = () => lab.model.requests.filter(({ tools, outcome }) => tools.read && outcome === "served");
const summaries = () => lab.model.requests.filter(({ tools }) => !tools.read);
const resultsIn = ({ messages }: ModelRequest) =>
  messages.filter(({ role }) => role === "tool").map(({ text }) => text);
const isRequest = (number: number) => {
  let requests = 0;
  return ({ type, purpose }) => type === "request" && purpose === "turn" && ++requests === number;
};

for (const window of WINDOWS) {
  test(`one turn's twelve reads of 48 KB are cut to a window of ${window}, and say where to go on`, async () => {
    serve([atOnce(files(12, 48_000))]);
    const { answer, warnings } = await attempt({ model: `scripted/w${window}` });
    assert.deepEqual([answer, lab.model.traffic.refused, summaries().length], [{ value: "done" }, 0, 0]);
    assert.match(warnings[0], /cut to fit the context window of scripted\/w/);
    const results = resultsIn(turns()[1]);
    assert.equal(results.length, 12);
    for (const result of results) {
      const [, last, offset] = /line (\d+) x+\n\n\[This result is cut here.* offset=(\d+)/.exec(result) ?? [];
      assert.equal(Number(offset), Number(last) + 1);
    }
  });
}

test("results that fit are never cut, and small ones stay whole beside large ones", async () => {
  lab.write("small.txt", "small");
  const large = files(12, 48_000);
  serve([atOnce(large.slice(0, 6)), atOnce([...large, read("small.txt")])]);
  await attempt({ model: "scripted/w128000" });
  assert.doesNotMatch(resultsIn(turns()[1]).join(), /is cut/);
  assert.equal(resultsIn(turns()[2]).at(-1), "small");
});

test("where a token is under two characters, the results are cut further until they fit", async () => {
  serve([atOnce(files(12, 48_000))], 1.5);
  assert.deepEqual((await attempt({ model: "scripted/w128000" })).answer, { value: "done" });
  assert.ok(lab.model.traffic.refused > 0);
});

test("an agent goes on with the same cut, and one that was stored uncut is cut then", async () => {
  const model = "scripted/w128000";
  serve([atOnce(files(12, 48_000)), read("f0.txt")]);
  const { lines } = await attempt({ model });
  const whole = JSON.stringify(turns().at(-1).body);

  lab.model.requests = [];
  const stored = lines.slice(
    0,
    lines.findLastIndex(({ role }) => role === "assistant"),
  );
  await attempt({ model, earlier: { lines: stored, ownFrom: 0 } });
  assert.deepEqual(
    lab.model.requests.map(({ body }) => JSON.stringify(body)),
    [whole],
  );

  // As release 0.2.0 left such a call: its results whole, and a summary of the prompt alone.
  const turn = lines.slice(
    0,
    lines.findIndex(({ role }) => role === "cut"),
  );
  const target = turn.find(({ role }) => role === "assistant").mark.id;
  const summary = { summary: "Files.", tokensBefore: 1, timestamp: Date.now(), mark: { id: 99, target } };
  const earlier = { lines: [...turn, { role: "compacted", content: [], ...summary }], ownFrom: 0 };
  assert.deepEqual((await attempt({ model, earlier })).answer, { value: "done" });
});

test("a prompt that is larger than the window fails after one request", async () => {
  serve([]);
  const { failure } = await attempt({ model: "scripted/w8192", prompt: "word ".repeat(10_000) });
  assert.match(failure.message, /prompt is too long/);
  assert.equal(lab.model.requests.length, 1);
});

for (const [window, most] of [
  [32_768, 2],
  [8192, 15],
]) {
  test(`thirty reads of 6 KB on a window of ${window} cost at most ${most} summaries, and keep the task`, async () => {
    serve(files(30, 6000));
    const { answer, warnings } = await attempt({ model: `scripted/w${window}`, prompt: TASK });
    assert.deepEqual([answer, warnings, turns().length], [{ value: "done" }, undefined, 31]);
    assert.ok(summaries().length > 0 && summaries().length <= most, `${summaries().length} summaries`);
    for (const { messages } of turns()) assert.equal(messages.filter(({ text }) => text === TASK).length, 1);
  });
}

test("a person's message and a fork's prompts outlast summaries too, also in a later attempt", async () => {
  const model = "scripted/w8192";
  const reads = files(8, 6000);
  serve([reads[0]]);
  const first = await attempt({ model, prompt: TASK }, ({ type }, agent) => {
    if (type === "reply" && turns().length === 1) agent.obey({ type: "steer", text: "Nor tax/." });
  });
  const ownFrom = first.lines.length;
  serve([...reads, ...reads]);
  const fork = await attempt({ model, prompt: "Now fix it.", earlier: { lines: first.lines, ownFrom } }, isRequest(9));
  await attempt({ model, prompt: "Now fix it.", earlier: { lines: fork.lines, ownFrom } });
  const said = turns()
    .at(-1)
    .messages.filter(({ role }) => role === "user")
    .map(({ text }) => text);
  assert.deepEqual(said.slice(0, 3), [TASK, "Nor tax/.", "Now fix it."]);
  assert.match(said[3], /I have read some files/);
});

test("an answer that fills the window loses no turn to a summary that nobody wrote", async () => {
  const model = "scripted/w8192";
  serve([...files(2, 6000), { words: 3000 }]);
  const { lines } = await attempt({ model });
  assert.deepEqual([summaries().length, lines.at(-1).role], [0, "assistant"]);
  await attempt({ model, prompt: "And then?", earlier: { lines, ownFrom: lines.length } });
  assert.match(JSON.stringify(turns().at(-1).messages), /I have read some files/);
});

test("a task that would leave no room keeps its start and its end, and the run is told", async () => {
  serve(files(6, 6000));
  const prompt = `${TASK}\n${"material ".repeat(10_500)}\nAnswer in French.`;
  const { answer, warnings } = await attempt({ model: "scripted/w32768", prompt });
  assert.deepEqual(answer, { value: "done" });
  assert.match(turns().at(-1).prompt, /^Study the files\. Never touch billing\/\..* is cut.*Answer in French\.$/s);
  assert.match(warnings.join(), /task was too long to stay whole/);
});

test("an agent that alternates two calls is stopped, as soon after an interruption as without", async () => {
  const reads = files(2, 60);
  lab.model.respond = ({ turn }) => reads[turn % 2];
  const { lines } = await attempt({ model: "scripted/w128000" }, isRequest(21));
  const { failure } = await attempt({ model: "scripted/w128000", earlier: { lines, ownFrom: 0 } });
  assert.match(failure.message, /repeated the same 2 calls of read .* in spite of a warning/);
  assert.equal(turns().length, 29);
});

test("shares fill the room and never pass it", async () => {
  const property = fc.property(fc.array(fc.nat(5000), { minLength: 1 }), fc.nat(20_000), (sizes, room) => {
    const total = (share: number) => sizes.reduce((sum, size) => sum + Math.min(size, share), 0);
    const share = fairShare(sizes, room);
    return total(share) <= room && (share === Infinity || total(share + 1) > room);
  });
  await fc.assert(property, { seed: 1 });
});

test("commentary is no part of an answer, and two messages are not glued together", async () => {
  lab.model.respond = () => ({ commentary: "Checking the list first.", say: "YES" });
  const { answer, lines } = await attempt({ model: "gpt/main" });
  assert.deepEqual([answer, lines.at(-1).content.length], [{ value: "YES" }, 2]);

  const item = (text: string, phase?: string) => ({ text, textSignature: JSON.stringify({ v: 1, id: text, phase }) });
  const answerOf = (...parts: object[]) =>
    answerIn({ content: parts.map((part) => ({ type: "text", ...part })) } as never);
  assert.equal(answerOf(item("Checking the list first.", "commentary")), "");
  assert.equal(answerOf(item("One."), item("Two.")), "One.\n\nTwo.");
  assert.equal(answerOf({ text: "Half a " }, { text: "sentence", textSignature: "c2ln" }), "Half a sentence");
});
