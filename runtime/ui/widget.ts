import type { ExtensionContext, Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { truncateToWidth } from "@earendil-works/pi-tui";
import { clip } from "../../policy/support/text.ts";
import type { RunView } from "../store/outcome.ts";
import { isOpen, type RunState } from "../store/state.ts";
import { endedCount, phaseMark, phaseName, vitalsOf } from "./status-text.ts";
import { printableLine } from "./text.ts";

const KEY = "workflows";
const MAX_RUNS = 3;
const MAX_PHASES = 6;
const MAX_AGENTS = 2;
/** RPC clients get every redraw as a message, so they get fewer. */
const REDRAW_MS = { tui: 100, rpc: 1000 };

type Paint = (color: ThemeColor, text: string) => string;
export const MARK_COLORS = { "·": "dim", "▶": "accent", "✗": "error", "✓": "success" } as const;

export function statusColor({ status, failures }: RunState): ThemeColor {
  if (status === "failed") return "error";
  if (status === "running" || status === "queued") return "accent";
  return status === "completed" && failures.length === 0 ? "success" : "warning";
}

export function headlineOf({ record, state }: RunView, paint: Paint): string {
  const [status = "", ...vitals] = vitalsOf(state, Date.now());
  const painted = vitals.map((vital) => paint(vital.endsWith("failed") ? "error" : "muted", vital));
  return [paint("text", printableLine(clip(record.name, 40))), paint(statusColor(state), status), ...painted].join(
    paint("dim", " · "),
  );
}

function detailsOf({ state }: RunView, paint: Paint): string[] {
  const phases = [...state.phases.values()];
  const firstBusy = Math.max(
    0,
    phases.findIndex((phase) => phaseMark(phase) === "▶"),
  );
  const from = Math.max(0, Math.min(firstBusy - 1, phases.length - MAX_PHASES));
  const strip = phases.slice(from, from + MAX_PHASES).map((phase) => {
    const counts = phase.tally.total > 0 ? ` ${endedCount(phase.tally)}/${phase.tally.total}` : "";
    const mark = phaseMark(phase);
    return `${paint(MARK_COLORS[mark], mark)} ${paint("muted", printableLine(clip(phaseName(state, phase), 30)) + counts)}`;
  });
  const agents = state.running
    .values()
    .take(MAX_AGENTS)
    .map(({ label, note }) => {
      return `${paint("accent", "●")} ${printableLine(clip(label, 60))} ${paint("dim", printableLine(clip(note, 80)))}`;
    });
  const log = state.logs.slice(-1).map(({ message }) => paint("dim", printableLine(clip(message, 160))));
  return [strip.join("  "), ...agents, ...log].filter(Boolean);
}

/** A few lines, whatever the number and the size of the runs. */
function linesOf(runs: RunView[], paint: Paint): string[] {
  const shown = runs.slice(-MAX_RUNS).flatMap((run) => {
    const isLive = isOpen(run.state.status);
    const cautions = isLive ? run.state.cautions.map((caution) => paint("warning", caution)) : [];
    const details = isLive && runs.length === 1 ? detailsOf(run, paint) : [];
    return [headlineOf(run, paint), ...[...details, ...cautions].map((line) => `  ${line}`)];
  });
  return runs.length > MAX_RUNS ? [...shown, paint("dim", `and ${runs.length - MAX_RUNS} more runs`)] : shown;
}

/** The progress above the editor. An ended run stays until the next launch. */
export class Widget {
  #runs: RunView[] = [];
  #ctx: ExtensionContext | undefined;
  #requestRender: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isDue = false;

  attach(ctx: ExtensionContext): void {
    this.#ctx = ctx.hasUI ? ctx : undefined;
    if (this.#runs.length > 0) this.#draw();
  }

  detach(): void {
    clearTimeout(this.#timer);
    [this.#ctx, this.#requestRender, this.#isDue] = [undefined, undefined, false];
  }

  show(run: RunView): void {
    this.#runs = [...this.#runs.filter(({ state }) => isOpen(state.status)), run];
    this.#draw();
  }

  /** Something changed. Redraws come at a bounded rate, however often this is called. */
  touch(): void {
    if (this.#isDue || !this.#ctx) return;
    this.#isDue = true;
    this.#drawIn(this.#ctx.mode === "tui" ? REDRAW_MS.tui : REDRAW_MS.rpc);
  }

  #drawIn(milliseconds: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#draw(), milliseconds).unref();
  }

  #draw(): void {
    const ctx = this.#ctx;
    this.#isDue = false;
    if (!ctx) return;
    if (ctx.mode !== "tui")
      ctx.ui.setWidget(
        KEY,
        linesOf(this.#runs, (_color, text) => text),
      );
    else if (this.#requestRender) this.#requestRender();
    else {
      ctx.ui.setWidget(KEY, (tui, theme: Theme) => {
        this.#requestRender = () => tui.requestRender();
        const lines = () => linesOf(this.#runs, (color, text) => theme.fg(color, text));
        return { render: (width) => lines().map((line) => truncateToWidth(` ${line}`, width, "…")), invalidate() {} };
      });
    }
    // The clock on it moves even when nothing happens.
    if (ctx.mode === "tui" && this.#runs.some(({ state }) => state.status === "running")) this.#drawIn(1000);
  }
}
