import assert from "node:assert/strict";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as fc from "fast-check";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { History, knownCallsOf } from "../../runtime/engine/call/history.ts";
import { mendJournalTail, readJournal } from "../../runtime/store/journal.ts";
import { applyEvent, closingFacts, foldEvents, isOpen } from "../../runtime/store/state.ts";

const folder = mkdtempSync(join(tmpdir(), "workflow-test-"));
after(() => rmSync(folder, { recursive: true }));

const START = { type: "run_started", description: "", phases: [], budget: {}, cautions: [], at: 0 };
const ACTS = ["queue", "queue", "start", "pay", "completed", "completed", "failed", "steer", "pause", "unpause"];

/** Journals of a run that has not ended. Calls share three fingerprints, and some are told to end twice. */
const journals = fc
  .array(fc.tuple(fc.constantFrom(...ACTS), fc.nat(999), fc.string({ unit: "grapheme" })), {
    maxLength: 60,
    size: "max",
  })
  .map((steps) => {
    let count = 0;
    const facts = steps.flatMap(([act, pick, text]): any => {
      if (act.endsWith("pause")) return { type: `${act}d` };
      if (act === "queue") {
        const call = { callId: `c${++count}`, workflow: 0, label: text, prompt: { value: text } };
        return { type: "call_queued", ...call, phase: `phase ${pick % 2}`, fingerprint: `print ${pick % 3}` };
      }
      if (count === 0) return [];
      const callId = `c${(pick % count) + 1}`;
      if (act === "start") return { type: "attempt_started", callId, attempt: 1 };
      if (act === "pay") return { type: "call_usage", callId, usage: { ...NO_USAGE, output: pick } };
      if (act === "steer") return { type: "call_steered", callId, text };
      const end = act === "failed" ? { failure: { kind: "provider", message: text } } : { value: { value: callId } };
      return { type: "call_ended", callId, status: act, ...end };
    });
    return [START, ...facts.map((fact, index) => ({ ...fact, at: index + 1 }))] as any[];
  });
const SEEDED = { seed: 3, numRuns: 150 };

test("the fold's totals always equal its calls, and closing a run ends each call once and for good", async () => {
  const property = fc.property(journals, (events) => {
    const state = foldEvents(events);
    for (const fact of closingFacts(state, { type: "run_ended", status: "interrupted" }))
      applyEvent(state, { ...fact, at: events.length });
    const calls = [...state.calls.values()];
    for (const group of [{ tally: state.tally, calls }, ...state.phases.values()]) {
      const { total, replayed: _none, ...byStatus } = group.tally;
      assert.equal(total, group.calls.length);
      for (const [status, count] of Object.entries(byStatus))
        assert.equal(count, group.calls.filter((call) => call.status === status).length);
    }
    for (const { callId, status } of calls) {
      const firstEnd = events.find((event) => event.type === "call_ended" && event.callId === callId);
      assert.equal(status, firstEnd?.status ?? "cancelled");
    }
    assert.equal(state.failures.length, calls.length - state.tally.completed);
    assert.equal(
      state.usage.output,
      calls.reduce((sum, { usage }) => sum + usage.output, 0),
    );
    assert.ok(!isOpen(state.status) && state.running.size === 0 && state.activeMs <= events.length);

    const ended = structuredClone(state);
    for (const event of [...events, { type: "run_ended", status: "completed", at: 99 }]) applyEvent(state, event);
    assert.deepEqual(state, ended);
  });
  await fc.assert(property, SEEDED);
});

test("asked the same again, history gives each finished, unsteered call its own answer, and no other call any", async () => {
  const property = fc.property(journals, (events) => {
    const { calls } = foldEvents(events);
    const history = new History(knownCallsOf(events), "content");
    for (const { callId, fingerprint } of events.filter(({ type }) => type === "call_queued")) {
      const wasSteered = events.some((event) => event.type === "call_steered" && event.callId === callId);
      const claim = history.claim(fingerprint);
      const expected = calls.get(callId)?.status === "completed" && !wasSteered ? { value: callId } : undefined;
      assert.deepEqual("answer" in claim ? claim.answer.value : undefined, expected);
    }
    assert.equal(history.claim("print 0").index, undefined);
  });
  await fc.assert(property, SEEDED);
});

test("a journal cut at any byte reads as its whole events, and can be mended and appended to", async () => {
  const path = join(folder, "journal.jsonl");
  const property = fc.property(journals, fc.nat(), (events, pick) => {
    const lines = events.map((event) => Buffer.from(`${JSON.stringify(event)}\n`));
    const bytes = Buffer.concat(lines);
    const length = lines[0].length + (pick % (bytes.length - lines[0].length + 1));
    const whole = events.filter((_, index) => Buffer.concat(lines.slice(0, index + 1)).length - 1 <= length);
    writeFileSync(path, bytes.subarray(0, length));
    assert.deepEqual(readJournal(path), whole);
    mendJournalTail(path);
    appendFileSync(path, '{"type":"paused","at":1}\n');
    assert.deepEqual(readJournal(path), [...whole, { type: "paused", at: 1 }]);
  });
  await fc.assert(property, SEEDED);
});
