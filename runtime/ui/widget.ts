import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { visibleWidth } from "@earendil-works/pi-tui";
import { count } from "../common/text.ts";
import type { RunView } from "../store/outcome.ts";
import { isOpen, type RunState } from "../store/state.ts";
import { confine, cut, cutName, flow, headlineOf, type Ink, MIN_NOTE, NO_INK, wrapWithin } from "./layout.ts";
import { phaseTree } from "./phase-tree.ts";
import { describeWait, endedCount, MARK_COLORS, phaseMark, phaseName, statusWord } from "./status-text.ts";

const KEY = "workflows";
const MAX_RUNS = 3;
const MAX_PHASES = 8;
const MAX_AGENTS = 2;
const MAX_CAUTIONS = 3;
const RPC_WIDTH = 120;
/** RPC clients get every redraw as a message, so they get fewer. */
const REDRAW_MS = { tui: 100, rpc: 1000 };

/** As many phases as fit on a line, and always the first that is at work. */
function phaseStrip(state: RunState, ink: Ink, width: number): string {
  const phases = phaseTree(state).flatMap((branch) => (branch.isSummary ? [] : branch.phases));
  const busy = phases.findIndex((phase) => phaseMark(phase) === "▶");
  const current = Math.max(0, busy < 0 ? phases.findLastIndex(({ hasBegun }) => hasBegun) : busy);
  const from = Math.max(0, current - 2);
  const parts = phases.slice(from, from + MAX_PHASES).map((phase) => {
    const counts = phase.tally.total > 0 ? ` ${endedCount(phase.tally)}/${phase.tally.total}` : "";
    const mark = phaseMark(phase);
    const name = cut(phaseName(state, phase), Math.min(30, width - counts.length - 2));
    return `${ink.fg(MARK_COLORS[mark], mark)} ${ink.fg(mark === "·" ? "dim" : "muted", name + counts)}`;
  });
  const fitsFromStart = visibleWidth(parts.slice(0, current - from + 1).join("  ")) <= width;
  return flow(fitsFromStart ? parts : parts.slice(current - from), "  ", width)[0] ?? "";
}

function detailsOf(state: RunState, ink: Ink, width: number): string[] {
  const line = (mark: string, label: string, note: string, labelWidth = width - 2) => {
    const name = cutName(label, Math.min(48, labelWidth));
    const room = width - 4 - visibleWidth(name);
    return `${mark} ${name}${note && room >= MIN_NOTE ? `  ${ink.fg("dim", cut(note, room))}` : ""}`;
  };
  // Why it failed gets half of the line.
  const failed = state.failures
    .slice(-1)
    .map(({ label, message }) => line(ink.fg("error", "✗"), label, message, Math.floor(width / 2) - 2));
  const running = state.running.values().take(MAX_AGENTS);
  return [
    phaseStrip(state, ink, width),
    ...failed,
    ...running.map(({ label, note }) => line(ink.fg("accent", "●"), label, note)),
    ...state.logs.slice(-1).map(({ message }) => ink.fg("dim", cut(message, width))),
  ].filter(Boolean);
}

/** A few lines, whatever the number and the size of the runs. */
export function widgetLines(runs: RunView[], ink: Ink, width: number): string[] {
  const live = runs.filter(({ state }) => isOpen(state.status));
  const shown = [...live, ...runs.filter((run) => !live.includes(run))].slice(0, MAX_RUNS);
  const lines = shown.flatMap((run) => {
    const { state } = run;
    if (!isOpen(state.status)) return headlineOf(run, ink, width);
    const cautions = state.cautions.slice(0, MAX_CAUTIONS).flatMap((text) => wrapWithin(`! ${text}`, width - 2, 2));
    const details = live.length === 1 ? detailsOf(state, ink, width - 2) : [];
    const wait = state.waiting ? wrapWithin(describeWait(state.waiting), width - 2, 2) : [];
    const warn = (line: string) => ink.fg("warning", line);
    const below = [...wait.map(warn), ...details, ...cautions.map(warn)];
    return [...headlineOf(run, ink, width), ...below.map((line) => `  ${line}`)];
  });
  const more = runs.length - shown.length;
  return confine(more > 0 ? [...lines, ink.fg("dim", `and ${count(more, "more run")}: /workflows`)] : lines, width);
}

/** "/workflows: 2 running, 1 failed" */
function statusOf(runs: RunView[]): string | undefined {
  const wordsOf = ({ state }: RunView) =>
    state.status === "completed" && state.failures.length > 0 ? "completed with failures" : statusWord(state);
  const groups = [...Map.groupBy(runs, wordsOf)];
  const counts = groups.map(([status, members]) => `${members.length} ${status}`);
  return runs.length > 0 ? `/workflows: ${counts.join(", ")}` : undefined;
}

/** The progress above the editor, and in the footer. An ended run stays until the next launch. */
export class Widget {
  #screens = 0;
  #runs: RunView[] = [];
  #ctx: ExtensionContext | undefined;
  #requestRender: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isDue = false;
  #sent: { status?: string | undefined; lines?: string } = {};

  attach(ctx: ExtensionContext): void {
    this.#ctx = ctx;
    if (this.#runs.length > 0) this.#draw();
  }

  detach(): void {
    clearTimeout(this.#timer);
    [this.#ctx, this.#requestRender, this.#isDue, this.#screens, this.#sent] = [undefined, undefined, false, 0, {}];
  }

  show(run: RunView): void {
    this.#runs = [
      ...this.#runs.filter(({ state, record }) => isOpen(state.status) && record.runId !== run.record.runId),
      run,
    ];
    this.#draw();
  }

  /** Leaves its lines to a screen that needs the terminal's height. */
  async giveWayTo<Result>(screen: Promise<Result>): Promise<Result> {
    this.#screens++;
    try {
      return await screen;
    } finally {
      this.#screens = Math.max(0, this.#screens - 1);
      this.#requestRender?.();
    }
  }

  /** Takes the ended runs off the screen. */
  clear(): void {
    this.#runs = this.#runs.filter(({ state }) => isOpen(state.status));
    this.#draw();
  }

  /** Something changed. Redraws come at a bounded rate, however often this is called. */
  touch(isUrgent = false): void {
    if (isUrgent) this.#draw();
    else if (!this.#isDue && this.#ctx) {
      this.#isDue = true;
      this.#drawIn(this.#requestRender ? REDRAW_MS.tui : REDRAW_MS.rpc);
    }
  }

  #drawIn(milliseconds: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#draw(), milliseconds).unref();
  }

  #draw(): void {
    clearTimeout(this.#timer);
    this.#isDue = false;
    try {
      if (this.#ctx) this.#drawOn(this.#ctx);
    } catch {
      // The session went stale without a word. That must reach neither the run nor, from a timer, pi.
      this.detach();
    }
  }

  #drawOn({ ui, mode }: ExtensionContext): void {
    const status = statusOf(this.#runs);
    if (status !== this.#sent.status) ui.setStatus(KEY, status);
    this.#sent.status = status;
    if (this.#runs.length === 0) {
      [this.#requestRender, this.#sent] = [undefined, {}];
      ui.setWidget(KEY, undefined);
    } else if (mode !== "tui") {
      const lines = widgetLines(this.#runs, NO_INK, RPC_WIDTH);
      if (lines.join("\n") !== this.#sent.lines) ui.setWidget(KEY, lines);
      this.#sent.lines = lines.join("\n");
    } else if (this.#requestRender) this.#requestRender();
    else {
      ui.setWidget(KEY, (tui, theme) => {
        this.#requestRender = () => tui.requestRender();
        const render = (width: number) => widgetLines(this.#runs, theme, width - 2).map((line) => ` ${line}`);
        return { render: (width) => (this.#screens > 0 ? [] : render(width)), invalidate() {} };
      });
    }
    // The clock on it moves even when nothing happens.
    if (this.#runs.some(({ state }) => state.status === "running")) this.#drawIn(mode === "tui" ? 1000 : 5000);
  }
}
