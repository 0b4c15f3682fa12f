import assert from "node:assert/strict";
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as fc from "fast-check";
import { NO_USAGE } from "../../runtime/agents/usage.ts";
import { History, knownCallsOf } from "../../runtime/engine/call/history.ts";
import { applyEvent, closingFacts, foldEvents } from "../../runtime/store/fold.ts";
import { RunFolder } from "../../runtime/store/folder.ts";
import { JournalReader, repairLastLine } from "../../runtime/store/journal.ts";
import { RunReader } from "../../runtime/store/run-reader.ts";
import { isOpen } from "../../runtime/store/state.ts";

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
    for (const fact of [...closingFacts(state), { type: "run_ended", status: "interrupted" } as const])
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
    assert.deepEqual({ ...state, eventCount: ended.eventCount }, ended);
  });
  await fc.assert(property, SEEDED);
});

test("asked the same again, history gives each finished, unsteered call its own answer, and no other call any", async () => {
  const property = fc.property(journals, (events) => {
    const state = foldEvents(events);
    const { calls } = state;
    const history = new History(knownCallsOf({ state, events, folder: new RunFolder(devNull) }), "content");
    for (const { callId, fingerprint } of events.filter(({ type }) => type === "call_queued")) {
      const first = events.find((event) => /call_(steered|ended)/.test(event.type) && event.callId === callId);
      const wasSteered = first?.type === "call_steered";
      const match = history.match(fingerprint);
      const expected = calls.get(callId)?.status === "completed" && !wasSteered ? { value: callId } : undefined;
      assert.deepEqual("answer" in match ? match.answer.value : undefined, expected);
    }
    assert.equal(history.match("print 0").known, undefined);
  });
  await fc.assert(property, SEEDED);
});

test("a journal cut at any byte reads as its whole events, and can be repaired and appended to", async () => {
  const path = join(folder, "journal.jsonl");
  const property = fc.property(journals, fc.nat(), (events, pick) => {
    const lines = events.map((event) => Buffer.from(`${JSON.stringify(event)}\n`));
    const bytes = Buffer.concat(lines);
    const length = lines[0].length + (pick % (bytes.length - lines[0].length + 1));
    const whole = events.filter((_, index) => Buffer.concat(lines.slice(0, index + 1)).length - 1 <= length);
    writeFileSync(path, bytes.subarray(0, length));
    assert.deepEqual(new JournalReader(path).read().events, whole);
    repairLastLine(path);
    appendFileSync(path, '{"type":"paused","at":1}\n');
    assert.deepEqual(new JournalReader(path).read().events, [...whole, { type: "paused", at: 1 }]);
  });
  await fc.assert(property, SEEDED);
});

const linesOf = (events: object[], newline = "\n") => events.map((event) => JSON.stringify(event) + newline).join("");

/** A reader, and all the events that it has handed out and not taken back. */
function follow(path: string) {
  const reader = new JournalReader(path);
  const events: object[] = [];
  const read = () => {
    const update = reader.read();
    events.splice(update.from, events.length, ...update.events);
    return update;
  };
  return { reader, events, read };
}

test("a journal fed in any pieces gives each event once, and the state of the whole", async () => {
  const path = join(folder, "pieces.jsonl");
  const pieceSizes = fc.array(fc.oneof(fc.nat(3), fc.nat(400)), { maxLength: 60, size: "max" });
  const property = fc.property(journals, pieceSizes, fc.constantFrom("\n", "\r\n"), (events, sizes, newline) => {
    writeFileSync(path, linesOf([START], newline));
    const follower = follow(path);
    let rest = Buffer.from(linesOf(events.slice(1), newline));
    for (const size of [...sizes, rest.length]) {
      appendFileSync(path, rest.subarray(0, size));
      rest = rest.subarray(size);
      const known = follower.events.length;
      assert.equal(follower.read().from, known, "it started over, though the file only grew");
    }
    assert.deepEqual(follower.events, events);
    assert.deepEqual(follower.reader.state, foldEvents(events));
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test("a character that is cut in two waits for its other half", () => {
  const path = join(folder, "halves.jsonl");
  const warning = { type: "warning", message: "é審🚀", at: 1 };
  writeFileSync(path, linesOf([START]));
  const follower = follow(path);
  for (const byte of Buffer.from(linesOf([warning]))) {
    appendFileSync(path, Buffer.of(byte));
    follower.read();
  }
  assert.deepEqual(follower.events, [START, warning]);
});

test("a reader follows a journal that is repaired, rewritten or replaced", async () => {
  const path = join(folder, "replaced.jsonl");
  const changes = {
    repaired(events: object[]) {
      repairLastLine(path);
      appendFileSync(path, linesOf(events.slice(-1).map((event) => ({ type: "paused", at: event.at }))));
    },
    rewritten: (events: object[]) => writeFileSync(path, linesOf(events)),
    replaced(events: object[]) {
      writeFileSync(`${path}.new`, linesOf(events));
      renameSync(`${path}.new`, path);
    },
  };
  const ways = fc.constantFrom(...Object.keys(changes));
  const property = fc.property(journals, journals, fc.nat(40), ways, (before, after, torn, way) => {
    const bytes = Buffer.from(linesOf(before));
    writeFileSync(path, bytes.subarray(0, Math.max(linesOf([START]).length, bytes.length - torn)));
    const follower = follow(path);
    follower.read();
    changes[way](after);
    follower.read();
    assert.deepEqual(follower.events, new JournalReader(path).read().events);
    assert.deepEqual(follower.reader.state, foldEvents(follower.events));
  });
  await fc.assert(property, { ...SEEDED, numRuns: 60 });
});

test("damage is reported at each read, and no event is lost once it is repaired", () => {
  const path = join(folder, "damaged.jsonl");
  const events = [START, { type: "paused", at: 1 }, { type: "unpaused", at: 2 }];
  writeFileSync(path, linesOf([START]).trimEnd());
  const follower = follow(path);
  follower.read();
  appendFileSync(path, linesOf(events.slice(1)));
  assert.throws(follower.read, /:1 is damaged/, "two events on one line");
  writeFileSync(path, linesOf(events).replace('"unpaused"', "unpaused"));
  assert.throws(follower.read, /:3 is damaged/);
  assert.throws(follower.read, /:3 is damaged/);
  writeFileSync(path, linesOf(events));
  follower.read();
  assert.deepEqual(follower.events, events);
});

test("a watched run shows as interrupted while its owner is silent, and goes on if the owner does", () => {
  const dir = join(folder, "watched");
  const [record, journal, lock] = ["run.json", "journal.jsonl", "owner.lock"].map((name) => join(dir, name));
  cpSync(join(import.meta.dirname, "../fixtures/runs-v1/run/run.json"), record);
  const owner = { pid: 1, host: "another machine" };
  writeFileSync(record, JSON.stringify({ ...JSON.parse(readFileSync(record, "utf8")), status: "running", owner }));
  writeFileSync(journal, linesOf([START]));
  const reader = new RunReader(dir);
  mkdirSync(lock);
  assert.equal(reader.read().state.status, "running");
  utimesSync(lock, 0, 0);
  assert.equal(reader.read().state.status, "interrupted");
  utimesSync(lock, new Date(), new Date());
  appendFileSync(journal, linesOf([{ type: "paused", at: 1 }]));
  const { state, from, events } = reader.read();
  assert.deepEqual(
    { status: state.status, from, events },
    { status: "paused", from: 1, events: [{ type: "paused", at: 1 }] },
  );
});
