// The approval dialog in a terminal. Its choices stay in view, however much there is to say.
import type { ExtensionUIContext, ThemeColor } from "@earendil-works/pi-coding-agent";
import type { Component, KeybindingsManager, TuiMouseEvent } from "@earendil-works/pi-tui";
import { frame, type Hint, hintLine, screenHeight } from "./frame.ts";
import { confine, cut, type Ink, wrap } from "./layout.ts";
import { type Block, GAP, heading, keyOf, Pager, stepOf } from "./pager.ts";
import type { ApprovalChoice, ApprovalDialog, Decision, Fact } from "./plan-text.ts";
import { printableLine } from "./text.ts";

const LABEL_WIDTH = 10;
/** Where not all fits, a script's own words must not push these out of view. */
const WEIGHTY = ["Forecast", "Authority", "", "Budget", "Warning"];
/** A child's question comes at any moment, perhaps between two keys that were meant for the inspector. */
const DEAF_MS = 500;
/** No letter, which text that was meant for the editor could press. */
const SWITCH_KEY = "ctrl+t";
const FORECAST_KEY = "ctrl+r";

function factRows(facts: Fact[], ink: Ink, width: number): string[] {
  return facts.flatMap(([label, text]) => {
    const color: ThemeColor = label === "Warning" ? "warning" : "text";
    return wrap(printableLine(text), width - LABEL_WIDTH).map((line, index) => {
      const shown = (index === 0 ? label : "").padEnd(LABEL_WIDTH);
      return ink.fg(color === "text" ? "muted" : color, shown) + ink.fg(color, line);
    });
  });
}

interface Terminal {
  ink: Ink;
  keybindings: KeybindingsManager;
  rows(): number;
  decide(choice: Decision): void;
}

class ApprovalScreen implements Component {
  readonly capturesViewportInput = true;
  readonly #question: ApprovalDialog;
  readonly #choices: ApprovalChoice[];
  readonly #terminal: Terminal;
  readonly #facts = new Pager();
  readonly #shownAt = performance.now();
  #source: Pager | undefined;
  #selected = 0;
  #height = 0;
  /** The dialog can come up while the user is typing something else, whose Enter must not approve it. */
  #stray: "typing" | "ignored" | undefined;

  constructor(question: ApprovalDialog, choices: ApprovalChoice[], terminal: Terminal) {
    [this.#question, this.#choices, this.#terminal] = [question, choices, terminal];
  }

  invalidate(): void {
    this.#source?.invalidate();
  }

  handleMouse({ wheelDelta }: TuiMouseEvent) {
    if (!wheelDelta) return undefined;
    (this.#source ?? this.#facts).move(wheelDelta);
    return { handled: true };
  }

  handleInput(data: string): void {
    if (this.#question.isMidRun && performance.now() - this.#shownAt < DEAF_MS) return;
    const key = keyOf(data, this.#terminal.keybindings);
    const step = stepOf(key, this.#height);
    const choice = this.#choices[this.#selected]?.[1] ?? "cancel";
    const wasTyping = this.#stray === "typing";
    const isText = [...key].length === 1 || ["space", "backspace", ""].includes(key);
    this.#stray = isText && !this.#source ? "typing" : undefined;
    if (wasTyping && key === "enter") this.#stray = "ignored";
    else if (this.#source) {
      if (step) this.#source.move(step);
      else if (["escape", "enter", "q"].includes(key)) this.#source = undefined;
    } else if (step && (key === "up" || key === "down"))
      this.#selected = (this.#selected + step + this.#choices.length) % this.#choices.length;
    else if (step) this.#facts.move(step);
    else if (key === "escape") this.#terminal.decide("cancel");
    else if (key === SWITCH_KEY && this.#question.toolSwitch) this.#terminal.decide("switch_tools");
    else if (key === FORECAST_KEY && this.#question.canAdjust) this.#terminal.decide("forecast");
    else if (key === "enter" && choice === "view") this.#source = new Pager();
    else if (key === "enter") this.#terminal.decide(choice as Decision);
  }

  render(width: number): string[] {
    const room = screenHeight(this.#terminal.rows()) - 3;
    return confine(this.#source ? this.#drawSource(this.#source, width, room) : this.#drawFacts(width, room), width);
  }

  #boxed(title: string, lines: string[], note: string, width: number): string[] {
    const pane = { title, note, width: width - 2, lines: lines.map((line) => ` ${line}`) };
    return frame([pane], lines.length, this.#terminal.ink);
  }

  #drawSource(pager: Pager, width: number, room: number): string[] {
    const { ink } = this.#terminal;
    const blocks = this.#question.scripts.flatMap(({ path, text }, index): Block[] => [
      ...(index > 0 ? [GAP] : []),
      heading(printableLine(path)),
      { text, form: "script" },
    ]);
    this.#height = room;
    const lines = pager.render(blocks, ink, width - 4, room);
    const hints: Hint[] = [
      ["↑↓", "scroll"],
      ["esc", "back"],
    ];
    return [
      ...this.#boxed("The script that will run", lines, pager.position, width),
      ` ${hintLine(hints, ink, width)}`,
    ];
  }

  #drawFacts(width: number, room: number): string[] {
    const { ink } = this.#terminal;
    const facts = this.#question.facts.filter(([, text]) => text);
    const choices = this.#choices.map(([label, choice], index) => {
      const key = choice === "switch_tools" ? ` (${SWITCH_KEY})` : "";
      const text = cut(label, width - 3 - key.length) + key;
      return index === this.#selected ? ink.bold(ink.fg("accent", `› ${text}`)) : `  ${text}`;
    });
    this.#height = Math.max(1, room - choices.length);
    const inOrder = factRows(facts, ink, width - 4);
    const isWeighty = ([label]: Fact) => Number(WEIGHTY.includes(label));
    const weightyFirst = facts.toSorted((a, b) => isWeighty(b) - isWeighty(a));
    const rows = inOrder.length > this.#height ? factRows(weightyFirst, ink, width - 4) : inOrder;
    const lines = this.#facts.window(rows, this.#height);
    const { position } = this.#facts;
    const hints: Hint[] = [
      ["⏎", this.#stray === "ignored" ? "again to choose" : "choose"],
      position ? ["PgDn", "more"] : ["↑↓", "move"],
      ["esc", "cancel"],
    ];
    if (this.#question.canAdjust) hints.push([FORECAST_KEY, "forecast the cost"]);
    return [
      ...this.#boxed(this.#question.title, lines, position, width),
      ...[...choices, hintLine(hints, ink, width - 1)].map((line) => ` ${line}`),
    ];
  }
}

export async function showApproval(
  ui: ExtensionUIContext,
  question: ApprovalDialog,
  choices: ApprovalChoice[],
  signal: AbortSignal | undefined,
): Promise<Decision> {
  if (signal?.aborted) return "cancel";
  const shown = new AbortController();
  const blocked = { kind: "permission", message: printableLine(question.title) } as const;
  return ui
    .custom<Decision>(
      (tui, ink, keybindings, decide) => {
        signal?.addEventListener("abort", () => decide("cancel"), { signal: shown.signal });
        return new ApprovalScreen(question, choices, { ink, keybindings, decide, rows: () => tui.terminal.rows });
      },
      { blocked },
    )
    .finally(() => shown.abort());
}
