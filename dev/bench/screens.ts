// What watching a run costs: a redraw with 1,000 calls, and the RPC output for 64 agents.
import { getSelectListTheme, initTheme } from "@earendil-works/pi-coding-agent";
import { Inspector } from "../../runtime/ui/inspector/inspector.ts";
import { sourceOf } from "../../runtime/ui/inspector/source.ts";
import type { Ink } from "../../runtime/ui/layout.ts";
import { widgetLines } from "../../runtime/ui/widget.ts";
import { Lab, script } from "../lab/lab.ts";
import { watchingCostOf } from "./watching.ts";

const CALLS = 1000;
const RPC_AGENTS = 64;
/** The output grows with a run's length, not with its events, so the agents take their time. */
const RPC_LATENCY_MS = 2000;
const [COLUMNS, ROWS, REDRAWS] = [160, 50, 300];

const fanOut = (agents: number) =>
  script(`phase("Audit")
return (await parallel([...Array(${agents}).keys()].map((n) => () => agent("Audit " + n, { label: "審査 🚀 src/routes/" + n + ".ts" })))).length`);

/** In milliseconds. The first redraw, which also reads the files that a page needs, is given apart. */
function timed(redraw: () => unknown) {
  const [first = 0, ...rest] = Array.from({ length: REDRAWS + 1 }, () => {
    const start = performance.now();
    redraw();
    return Math.round((performance.now() - start) * 100) / 100;
  });
  rest.sort((a, b) => a - b);
  return { first, median: rest[REDRAWS / 2] ?? 0, p99: rest[REDRAWS * 0.99 - 1] ?? 0 };
}

/** The time to make a screen's lines from a real run's fold. What pi then takes to write them is not in it. */
function redrawsOf({ project, agentDir }: Lab, runId: string) {
  // pi hands its theme to extensions only, but this is one of its colours at the same cost.
  initTheme("dark");
  const paint = getSelectListTheme().selectedText;
  const ink: Ink = { fg: (_color, text) => paint(text), bg: (_color, text) => paint(text), bold: paint };
  const source = sourceOf({ project, agentDir, isTrusted: false }, () => undefined);
  const inspector = new Inspector(source);
  inspector.showRun(runId);
  const after = (keys: string[], eachTime = "down") => {
    for (const key of keys) inspector.press(key, key);
    return timed(() => {
      inspector.render(ink, COLUMNS, ROWS);
      inspector.press(eachTime, eachTime);
    });
  };
  const view = source.view(runId);
  // The widget says less of a run that has ended.
  const asIfLive = { ...view, state: { ...view.state, status: "running" as const } };
  return {
    widget: timed(() => widgetLines([asIfLive], ink, COLUMNS)),
    inspector: after([]),
    filtered: after(["f", ..."src", "enter"]),
    agent: after(["enter"]),
    journal: after(["escape", "j"]),
  };
}

export async function benchScreens() {
  const lab = await Lab.open({ after() {} });
  try {
    lab.model.keepsRequests = false;
    const pi = await lab.rpc();
    lab.model.latencyMs = RPC_LATENCY_MS;
    const before = pi.stdoutBytes;
    const small = await pi.run(fanOut(RPC_AGENTS));
    const rpc = { agents: small.calls.completed, bytes: pi.stdoutBytes - before, runMs: small.elapsedMs };
    lab.model.latencyMs = 0;
    const large = await pi.run(fanOut(CALLS));
    return {
      rpc,
      calls: large.calls.completed,
      redrawMs: redrawsOf(lab, large.runId),
      readMs: await watchingCostOf(large.runDir),
    };
  } finally {
    await lab.close();
  }
}
