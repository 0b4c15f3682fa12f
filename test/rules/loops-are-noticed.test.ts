import assert from "node:assert/strict";
import { test } from "node:test";
import { LoopDetector } from "../../runtime/agents/host/loops.ts";

const call = (name: string, args: object, text = "same") => ({ name, args, text });
const [a, b] = [call("read", { path: "a" }), call("read", { path: "b" })];

/** The turns, from 1, in which the agent is warned and stopped. */
function play(callsOf: (turn: number) => ReturnType<typeof call>[]) {
  const detector = new LoopDetector();
  const warned: number[] = [];
  for (let turn = 1; turn <= 60; turn++) {
    const calls = callsOf(turn);
    const reply: any = { content: calls.map(({ name, args }) => ({ type: "toolCall", name, arguments: args })) };
    const results: any = calls.map(({ name, text }) => ({ toolName: name, content: [{ type: "text", text }] }));
    if (detector.noteTurn(reply, results)) warned.push(turn);
    if (detector.failure) return { warned, stopped: turn };
  }
  return { warned };
}

const LOOPS: Record<string, Parameters<typeof play>[0]> = {
  "one call": () => [a],
  "several calls in any order": (turn) => (turn % 2 ? [a, b] : [b, a]),
  "arguments in any order": (turn) => [call("ls", turn % 2 ? { x: 1, y: 2 } : { y: 2, x: 1 })],
  "a search whose findings come in any order": (turn) => [call("grep", {}, turn % 2 ? "x\ny" : "y\nx")],
};
for (const [what, callsOf] of Object.entries(LOOPS)) {
  test(`a loop of ${what} is warned at 25 and stopped three turns later`, () => {
    assert.deepEqual(play(callsOf), { warned: [25], stopped: 28 });
  });
}

test("repeats within a turn count, but nobody is stopped before the warning has been read", () => {
  assert.deepEqual(
    play(() => Array(40).fill(a)),
    { warned: [1], stopped: 4 },
  );
});

for (const length of [2, 3, 7, 12]) {
  test(`a cycle of ${length} turns is warned 24 turns after its last new call`, () => {
    const played = play((turn) => [call("read", { path: turn % length })]);
    assert.deepEqual(played, { warned: [length + 24], stopped: length + 27 });
  });
}

test("calls that come round in no fixed order are a loop too", () => {
  const { stopped } = play((turn) => [[a], [b], [a, b]][(turn * turn + (turn >> 2)) % 3] as never);
  assert.ok(stopped && stopped < 32, `stopped in turn ${stopped}`);
});

const PROGRESS: Record<string, Parameters<typeof play>[0]> = {
  "the result changes": (turn) => [call("bash", {}, `${turn}%`)],
  "the arguments change": (turn) => [call("read", { offset: turn })],
  "another call of the turn changes": (turn) => [call("edit", { turn }), a],
  "it reads many files a second time": (turn) => [call("read", { path: turn % 30 })],
  "one call of a cycle gives something new": (turn) => [turn % 2 ? a : call("bash", {}, `${turn} failures`)],
  "something else comes between": (turn) => [turn % 24 ? a : b],
};
for (const [what, callsOf] of Object.entries(PROGRESS)) {
  test(`it is no loop if ${what}`, () => assert.deepEqual(play(callsOf), { warned: [] }));
}
