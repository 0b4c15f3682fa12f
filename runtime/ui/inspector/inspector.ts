// /workflows in a terminal: tabs, each a stack of pages, over a line of keys.
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../common/errors.ts";
import { frame, type Hint, hintLine } from "../frame.ts";
import { confine, type Ink, wrap, wrapWithin } from "../layout.ts";
import { type Block, GAP, heading } from "../pager.ts";
import { type Action, type Page, type Shell, type Source, those } from "./page.ts";
import { actionsOf, PageView } from "./page-view.ts";
import { choicePrompt, type Prompt, textPrompt } from "./prompt.ts";
import { runPage } from "./run-page.ts";
import { tabsOf } from "./tabs.ts";

const MAX_NOTICE_LINES = 5;

const MOVES: Hint[] = [
  ["↑ ↓", "Move; also PgUp, PgDn, Home, End"],
  ["← →", "Between the two panes"],
  ["⏎", "Open"],
  ["f", "Filter by label, status or model"],
  ["tab", "Next tab; also 1 to 4"],
  ["esc", "Back"],
  ["q", "Close. Runs go on"],
];

function keysPage(actions: Action[]): Page {
  const lineOf = ([key, help]: Hint): Block => ({ lead: key.padEnd(5), text: help });
  const here = actions.length > 0 ? [heading("Here"), ...actions.map(({ key, help }) => lineOf([key, help])), GAP] : [];
  return { title: "Keys", blocks: () => [...here, heading("Everywhere"), ...MOVES.map(lineOf)] };
}

/** It outlives the screen that shows it, so that it comes back from a command as it was. */
export class Inspector implements Shell {
  /** Set by the screen. With a line, the inspector only steps aside for that command. */
  leave: (line?: string) => void = () => {};
  prompt: Prompt | undefined;
  readonly #source: Source;
  readonly #tabs: PageView[][];
  #tab = 0;
  #notice: { text: string; color: ThemeColor } | undefined;

  constructor(source: Source) {
    this.#source = source;
    this.#tabs = tabsOf({ shell: this, source }).map((page) => [new PageView(page)]);
  }

  get #stack(): PageView[] {
    return this.#tabs[this.#tab] as PageView[];
  }

  get #view(): PageView {
    return this.#stack.at(-1) as PageView;
  }

  showRun(runId: string): void {
    const page = runPage({ shell: this, source: this.#source }, runId);
    this.#tab = 0;
    this.#stack.length = 1;
    this.open(page);
  }

  open(page: Page): void {
    this.#stack.push(new PageView(page));
  }

  ask(question: string, initial = ""): Promise<string | undefined> {
    return this.#pose((answer) => textPrompt(question, initial, answer));
  }

  choose(question: string, options: string[]): Promise<string | undefined> {
    return this.#pose((answer) => choicePrompt(question, options, answer));
  }

  async confirm(question: string): Promise<boolean> {
    return (await this.choose(question, ["yes", "no"])) === "yes";
  }

  tell(text: string, color: ThemeColor = "success"): void {
    this.#notice = { text, color };
  }

  async command(line: string): Promise<void> {
    this.leave(line);
  }

  invalidate(): void {
    for (const view of this.#tabs.flat()) view.invalidate();
  }

  scroll(step: number): void {
    this.#view.move(step);
  }

  /** Never throws: what goes wrong is said on screen. */
  press(key: string, data: string): void {
    this.#notice = undefined;
    const act = async () => (this.prompt ? this.prompt.press(key, data) : this.#press(key));
    act().catch((error) => this.tell(messageOf(error), "error"));
  }

  render(ink: Ink, width: number, height: number): string[] {
    const indented = (lines: string[]) => lines.map((line) => ` ${line}`);
    const lay = (header: string[], hints: Hint[], body: (rows: number) => string[]) => {
      const { text = "", color = "text" } = this.#notice ?? {};
      const notice = text ? wrapWithin(text, width - 2, MAX_NOTICE_LINES).map((line) => ink.fg(color, line)) : [];
      const foot = this.prompt?.render(ink, width - 2) ?? [...notice, hintLine(hints, ink, width - 2)];
      // On a very short screen the page keeps a few rows, and the header gives way.
      const head = [this.#tabLine(ink), ...header].slice(0, Math.max(1, height - foot.length - 5));
      const rows = Math.max(1, height - head.length - foot.length - 2);
      return { head: indented(head), body: body(rows), foot };
    };
    const view = this.#view;
    let parts: ReturnType<typeof lay>;
    try {
      view.refresh();
      parts = lay(view.page.header?.(ink, width - 2) ?? [], this.#hints(), (rows) => view.render(ink, width, rows));
    } catch (error) {
      // A run's folder may be damaged, or gone, while it is looked at.
      const lines = indented(wrap(messageOf(error), width - 4).map((line) => ink.fg("error", line)));
      parts = lay([], [["esc", "back"]], (rows) =>
        frame([{ title: view.page.title, lines, width: width - 2 }], rows, ink),
      );
    }
    return confine([...parts.head, ...parts.body, ...indented(parts.foot)], width);
  }

  #pose(make: (answer: (text: string | undefined) => void) => Prompt): Promise<string | undefined> {
    return new Promise((resolve) => {
      this.prompt = make((text) => {
        this.prompt = undefined;
        resolve(text);
      });
    });
  }

  #press(key: string): unknown {
    const view = this.#view;
    const tabs = this.#tabs.length;
    if (key === "q") return this.leave();
    if (key === "escape") return this.#back();
    if (key === "tab" || key === "shift+tab") return this.#turnTo((this.#tab + (key === "tab" ? 1 : tabs - 1)) % tabs);
    if (/^\d$/.test(key)) return this.#turnTo(Number(key) - 1);
    if (!view.row) view.refresh();
    if (view.navigate(key)) return undefined;
    if (key === "left") return this.#stack.length > 1 && this.#back();
    if ((key === "f" || key === "/") && view.isList) return this.#askFilter(view);
    view.hold();
    if (key === "enter" || key === "right") return view.row?.open?.();
    const actions = actionsOf(view.page, view.row);
    if (key === "?") return view.page.title === "Keys" ? this.#back() : this.open(keysPage(actions));
    const action = actions.find((one) => one.key === key);
    if (action) return action.run();
    return /^[a-z]$/i.test(key) && this.tell(`"${key}" does nothing here now. "?" lists what does.`, "dim");
  }

  #turnTo(tab: number): void {
    if (this.#tabs[tab]) this.#tab = tab;
  }

  #back(): void {
    if (this.#view.filter) this.#view.filter = "";
    else if (this.#stack.length > 1) this.#stack.pop();
    else this.leave();
  }

  #askFilter(view: PageView): void {
    const show = (text = "") => {
      view.filter = text.trim();
    };
    const close = (text: string | undefined) => {
      this.prompt = undefined;
      show(text);
    };
    this.prompt = textPrompt("Filter", view.filter, close, show);
  }

  #hints(): Hint[] {
    const { page, row, isList, filter } = this.#view;
    const actions = actionsOf(page, row).map(({ key, label }): Hint => [key, label]);
    const back: Hint = ["esc", filter ? "all" : this.#stack.length > 1 ? "back" : "close"];
    const first = isList ? those<Hint>(row?.open && ["⏎", "open"], filter ? back : ["f", "filter"]) : [back];
    return those<Hint>(...first, ...actions, ["tab", "next"], !first.includes(back) && back, ["?", "keys"]);
  }

  #tabLine(ink: Ink): string {
    const titles = this.#tabs.map(([first], index) => {
      const title = ` ${first?.page.title} `;
      return index === this.#tab ? ink.bg("selectedBg", ink.bold(ink.fg("accent", title))) : ink.fg("muted", title);
    });
    return titles.join(" ");
  }
}
