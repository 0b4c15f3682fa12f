// Whatever a run's texts are, no screen is wider or taller than its terminal, and none passes on a control character.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { after, test } from "node:test";
import { visibleWidth } from "@earendil-works/pi-tui";
import * as fc from "fast-check";
import { writeAtomic } from "../../runtime/common/files.ts";
import { applyEvent, foldEvents } from "../../runtime/store/fold.ts";
import { RunFolder } from "../../runtime/store/folder.ts";
import { Inspector } from "../../runtime/ui/inspector/inspector.ts";
import { NO_INK } from "../../runtime/ui/layout.ts";
import { phaseTree } from "../../runtime/ui/phase-tree.ts";
import { followProgress } from "../../runtime/ui/progress.ts";
import { describeProgress } from "../../runtime/ui/status-text.ts";
import { widgetLines } from "../../runtime/ui/widget.ts";

const dir = mkdtempSync(join(tmpdir(), "workflow-screens-"));
after(() => rmSync(dir, { recursive: true }));
const folder = new RunFolder(dir);
const TREE = "0".repeat(40);

const PIECES = [
  "word ",
  "審査",
  "👨‍👩‍👧",
  "🇯🇵",
  "e\u0301",
  "\x1b[2J",
  "\x1b]2;x\x07",
  "\x9b",
  "\r",
  "\n",
  "\t",
  "\u202e",
  "\ud83d",
];
const anyText = fc.array(fc.constantFrom(...PIECES, "x".repeat(70)), { maxLength: 12 }).map((parts) => parts.join(""));

function viewOf(texts: string[], calls = 6): any {
  let next = 0;
  const text = () => texts[next++ % texts.length];
  const phase = text();
  const facts = [
    {
      type: "run_started",
      description: text(),
      phases: [{ title: phase }],
      budget: { maxCostUsd: 2 },
      cautions: [text()],
    },
    { type: "child_started", workflow: 1, name: text(), phases: [], parentPhase: phase },
    { type: "log", workflow: 0, level: "info", message: text() },
    { type: "work_lost", label: text(), failure: { kind: "script_error", message: text() } },
    ...Array.from({ length: calls }, (_, index) => {
      const callId = `c${index + 1}`;
      return [
        {
          type: "call_queued",
          callId,
          workflow: index % 2,
          phase,
          label: text(),
          model: text(),
          prompt: { value: text() },
        },
        { type: "attempt_started", callId, attempt: 1 },
        [
          { type: "call_ended", callId, status: "failed", failure: { kind: "provider", message: text() } },
          { type: "call_activity", callId, text: text() },
          { type: "call_ended", callId, status: "completed", value: { value: text() } },
        ][index % 3],
      ];
    }).flat(),
    { type: "change_stored", changeId: "d1", callId: "c1", from: TREE, to: TREE, files: [text()] },
  ];
  const events = facts.map((fact) => ({ ...fact, at: Date.now() })) as any[];
  const lines = (values: object[]) => values.map((value) => `${JSON.stringify(value)}\n`).join("");
  writeAtomic(folder.path("journal.jsonl"), lines(events));
  writeAtomic(folder.conversationPath("c1-1"), lines([{ role: "toolResult", content: [{ text: text() }] }]));
  writeAtomic(folder.patchPath("d1"), `+${text()}`);
  return { folder, state: foldEvents(events), record: { runId: "run", name: text(), owner: { pid: 1, host: text() } } };
}

function inspectorOf(view: any) {
  const inspector = new Inspector({
    places: { project: dir, agentDir: dir, isTrusted: false },
    liveRun: () => undefined,
    view: () => view,
    peek: () => view,
    runs: () => [{ runId: "run", dir, name: view.record.name, status: "running", createdAt: "" }],
  });
  inspector.showRun("run");
  return inspector;
}

function assertFits(lines: string[], width: number) {
  for (const line of lines) {
    assert.ok(visibleWidth(line) <= width, line);
    // With no ink there is no colour, so any control character is one of the run's. A broken border has been cut.
    assert.doesNotMatch(line, /[\p{Cc}\u202e]|^[│╭╰].*[^│╮╯]$/u);
  }
}

test("every page holds any text, from 40 columns up", async () => {
  const TOUR =
    "home enter escape d escape o escape l escape j enter escape escape left up right enter escape ? escape escape 3";
  const sizes = fc.record({ width: fc.integer({ min: 40, max: 170 }), height: fc.integer({ min: 10, max: 40 }) });
  const holds = fc.property(fc.array(anyText, { minLength: 1, maxLength: 9 }), sizes, (texts, { width, height }) => {
    const view = viewOf(texts);
    assertFits(widgetLines([view], NO_INK, width), width);
    const inspector = inspectorOf(view);
    for (const key of TOUR.split(" ")) {
      inspector.press(key, key);
      const lines = inspector.render(NO_INK, width, height);
      assertFits(lines, width);
      assert.equal(lines.length, height);
      assert.match(lines.at(-1) as string, /\? keys/);
    }
  });
  await fc.assert(holds, { seed: 6, numRuns: 40 });
});

test("the widget is as short for a thousand calls as for a few, and for twenty runs as for four", () => {
  const height = (runs: number, calls: number) =>
    widgetLines(Array(runs).fill(viewOf(["a"], calls)), NO_INK, 80).length;
  assert.deepEqual([height(1, 1000), height(20, 9)], [height(1, 9), height(4, 9)]);
});

test("labels that differ only at their end are told apart, and a failure's reason is in view, at 40 columns", () => {
  const view = viewOf(["Too long for the model"], 2);
  view.state.failures.shift();
  const [failed, running] = view.state.calls.values();
  failed.label = view.state.failures[0].label = "audit:packages/server/src/routes/pay.ts";
  running.label = "audit:packages/server/src/routes/user.ts";
  assert.match(
    widgetLines([view], NO_INK, 38).join("\n"),
    /✗ audit:….*pay\.ts {2}Too long for.*\n {2}● audit:.*….*user\.ts$/m,
  );
  const inspector = inspectorOf(view);
  const screen = () => inspector.render(NO_INK, 40, 12).join("\n");
  for (const key of ["f", ..."audit", "enter"]) inspector.press(key, key);
  assert.match(screen(), /✗ audit:.*….*pay\.ts .*\n.*● audit:.*….*user\.ts /);
  inspector.press("enter", "\r");
  assert.match(screen(), /╮\n│ Failure \(provider\) +│\n│ Too long for the model/);
});

test("a phase's status does not say that a stopped call has failed", () => {
  const view = viewOf(["Audit"], 2);
  applyEvent(view.state, { type: "call_ended", callId: "c2", status: "skipped", at: Date.now() });
  assert.deepEqual(describeProgress(view).slice(0, 2), ["✗ Audit 1/1 · 1 failed", "✗ Audit › Audit 1/1 · 1 skipped"]);
});

test("a damaged line of a transcript is named, and the rest is shown", () => {
  const inspector = inspectorOf(viewOf(["a"]));
  writeFileSync(
    folder.conversationPath("c1-1"),
    '\ufeff{"role":"assistant","content":"before"}\r\n{oops\n{"role":"assi',
  );
  inspector.press("enter", "\r");
  assert.match(inspector.render(NO_INK, 200, 40).join("\n"), /before.*\n.*Damaged lines in .*c1-1\.jsonl: 2 /);
});

test("children nest under the phase that started them, and every call is in one branch", () => {
  const call = (callId: string, workflow: number, phase?: string) => ({ type: "call_queued", callId, workflow, phase });
  const child = (workflow: number, name: string, parentPhase?: string) => ({
    type: "child_started",
    workflow,
    name,
    parentPhase,
    phases: [],
  });
  const facts = [
    { type: "run_started", phases: [{ title: "One" }, { title: "Two" }] },
    ...[call("c1", 0, "Two"), child(1, "kid", "One"), call("c2", 1, "Inner")],
    ...[child(2, "grandchild", "Inner"), call("c3", 2), child(3, "loose"), call("c4", 3)],
  ];
  const tree = phaseTree(foldEvents(facts.map((fact) => ({ ...fact, at: 0 })) as any));
  assert.deepEqual(
    tree.map(({ depth, title, tally }) => `${"-".repeat(depth)}${title} ${tally.total}`),
    ["One 2", "-kid 2", "--Inner 1", "---grandchild 1", "Two 1", "loose 1"],
  );
  assert.equal(
    tree.flatMap(({ isSummary, phases }) => (isSummary ? [] : phases.flatMap(({ calls }) => calls))).length,
    4,
  );
});

test("a run that cannot be read any more is a message on its page, which can still be left", () => {
  const view = viewOf(["a"]);
  const inspector = inspectorOf(view);
  Object.defineProperty(view, "state", { configurable: true, get: () => assert.fail("journal.jsonl:3 is damaged") });
  assert.match(inspector.render(NO_INK, 40, 12).join("\n"), /│ journal\.jsonl:3 is damaged.*esc back/s);
  inspector.press("4", "4");
  assert.match(inspector.render(NO_INK, 40, 12).join("\n"), /maxConcurrent/);
});

test("a log gets the totals while nothing happens, and no more after the end", async (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const written: string[] = [];
  const events = new PassThrough({ objectMode: true });
  const stream: any = { write: (text: string) => written.push(text) };
  const followed = followProgress({ ...viewOf(["a"]), events: () => events }, stream);
  t.mock.timers.tick(60_000);
  events.end({ type: "run_ended" });
  await followed;
  t.mock.timers.tick(60_000);
  assert.equal(written.filter((line) => /^ {2}… running \d+s · 4\/6 · 3 failed .* of \$2\.00\n$/.test(line)).length, 2);
});
