// The page in Chromium, on a real `pi-workflow ui`: a huge run, a live one, and many stored ones.
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Browser, Page } from "playwright-core";
import { indexRuns, type RunEntry } from "../../runtime/store/run-index.ts";
import { launchBrowser } from "../browser.ts";
import type { Lab } from "../lab/lab.ts";
import { startUi } from "../lab/page.ts";
import { eventsIn, fanOut, holdReplies, numbered } from "../lab/runs.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { inLab } from "./contenders.ts";
import { costOf } from "./process-tree.ts";
import { inTurns, rounded } from "./rounds.ts";

const [CALLS, REAL_CALLS, STORED_RUNS] = [20_000, 50, 2000];
const [ROUNDS, LIVE_ROUNDS, FRAMES] = [3, 7, 240];
/** Longer than the time between two looks at every run. */
const IDLE_MS = 35_000;

const launch = async (lab: Lab, calls: number): Promise<{ runId: string; runDir: string }> =>
  JSON.parse(String((await lab.bin(["run", lab.write("job.js", fanOut(numbered(calls))), "--json"])).stdout));

/** A real run whose calls are repeated in its journal, each round after the one before. */
async function hugeRun(lab: Lab): Promise<string> {
  const { runId, runDir } = await launch(lab, REAL_CALLS);
  const events = lab.journal(runDir);
  const [first, last] = [events[0], events.at(-1)];
  const lasted = last.at - first.at;
  const rounds = Array.from({ length: CALLS / REAL_CALLS }, (_, round) =>
    events.flatMap(({ callId, at, ...event }) =>
      callId ? { ...event, callId: `c${Number(callId.slice(1)) + round * REAL_CALLS}`, at: at + round * lasted } : [],
    ),
  );
  const lines = [first, ...rounds.flat(), { ...last, at: first.at + rounds.length * lasted }];
  lab.write(join(runDir, "journal.jsonl"), lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  return runId;
}

/** The time of each frame, while the list moves by a third of its height in each. */
const SCROLL = `(async () => {
  const list = document.querySelector(".rows"), times = [];
  for (let frame = 0, before = await new Promise(requestAnimationFrame); frame < ${FRAMES}; frame++) {
    list.scrollTop += list.clientHeight / 3;
    const now = await new Promise(requestAnimationFrame);
    times.push(now - before);
    before = now;
  }
  return times.sort((a, b) => a - b);
})()`;

/** A new server each time, which has read nothing yet. */
async function openHuge(lab: Lab, browser: Browser, runId: string) {
  const ui = await startUi(lab, [runId, "--port", "0", "--no-open"]);
  const page = await browser.newPage();
  const { wallMs, cpuMs } = await costOf(ui.pid, async () => {
    await page.goto(ui.url);
    await page.evaluate(`location.hash = "#/runs/${runId}/calls"`);
    await page.locator(`li[aria-setsize="${CALLS}"]`).first().waitFor();
  });
  const frames: number[] = await page.evaluate(SCROLL);
  await page.close();
  await ui.stop();
  const frameAt = (share: number) => rounded(frames[Math.floor(FRAMES * share)] ?? 0);
  return { openMs: wallMs, serverCpuMs: cpuMs, frameMs: frameAt(0.5), frame95Ms: frameAt(0.95) };
}

/** From the journal's line to the home page's row, for a run of another process. */
async function liveChanges(lab: Lab, page: Page) {
  const prompts = numbered(LIVE_ROUNDS + 1, "live");
  const replies = holdReplies(lab);
  const running = lab.bin(["run", lab.write("live.js", fanOut(prompts))]);
  await replies.reach(1);
  const { runId, dir } = indexRuns(lab.agentDir)[0] as RunEntry;
  let ended = 0;
  async function change() {
    await replies.release(prompts[ended++] as string);
    const shownAt: number = await page.evaluate(`(async () => {
      const isIt = ({ textContent }) => textContent.includes("${runId}") && textContent.includes("${ended} of ");
      while (![...document.querySelectorAll(".run-row")].some(isIt)) await new Promise((wake) => setTimeout(wake, 10));
      return Date.now();
    })()`);
    return { shownAfterMs: shownAt - eventsIn(dir, "call_ended").at(-1).at };
  }
  const { live } = await inTurns(LIVE_ROUNDS, { live: change });
  replies.open();
  await running;
  return live;
}

async function manyRuns(lab: Lab, browser: Browser) {
  const { runDir } = await launch(lab, 4);
  // As from the command line, where each launch is a session.
  for (let copy = 1; copy < STORED_RUNS; copy++)
    cpSync(runDir, join(`${dirname(runDir)}-${copy}`, `copy${copy}`), { recursive: true });
  const ui = await startUi(lab);
  const page = await browser.newPage();
  const opening = await costOf(ui.pid, async () => {
    await page.goto(ui.url);
    await page.locator(".run-row").first().waitFor();
  });
  const live = await liveChanges(lab, page);
  await sleep(2000);
  const idle = await costOf(ui.pid, () => sleep(IDLE_MS));
  return {
    runs: STORED_RUNS,
    openMs: opening.wallMs,
    serverCpuMs: opening.cpuMs,
    live,
    idlePercentOfACore: rounded((100 * idle.cpuMs) / idle.wallMs),
    serverMb: idle.peakMb,
  };
}

const withBrowser = <T>(work: (lab: Lab, browser: Browser) => Promise<T>) =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const browser = await launchBrowser();
    lab.onClose(() => browser.close());
    return work(lab, browser);
  });

export const benchPage = () =>
  withBrowser(async (lab, browser) => {
    const runId = await hugeRun(lab);
    return { calls: CALLS, ...(await inTurns(ROUNDS, { huge: () => openHuge(lab, browser, runId) })).huge };
  });

export const benchHome = () => withBrowser(manyRuns);
