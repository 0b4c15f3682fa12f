// /workflows where there are no custom screens: the same pages, as pi's own dialogs.
import type { ExtensionUIContext, ThemeColor } from "@earendil-works/pi-coding-agent";
import { messageOf } from "../../common/errors.ts";
import { clip } from "../../common/text.ts";
import { NO_INK } from "../layout.ts";
import { joinFacts, printable, printableLine } from "../text.ts";
import { type Group, type Page, type Row, type Shell, type Source, those } from "./page.ts";
import { allRowsOf, matching } from "./page-view.ts";
import { runPage } from "./run-page.ts";
import { tabsOf } from "./tabs.ts";

const PAGE_SIZE = 40;
const WIDTH = 120;
const MAX_INLINE_TEXT = 4000;

type Entry = [label: string, act: () => unknown];

interface Menu {
  page: Page;
  filter: string;
  offset: number;
}

function labelOf(row: Row): string {
  const { mark, label, note = "", aside, cost, depth = 0 } = row.look();
  const text = joinFacts([those(mark?.[0], clip(label, 80)).join(" "), clip(note, 80), aside, cost]);
  return "  ".repeat(depth) + printableLine(text);
}

export class Menus implements Shell {
  readonly #ui: ExtensionUIContext;
  readonly #source: Source;
  readonly #stack: Menu[] = [];
  readonly command: (line: string) => Promise<void>;

  constructor(ui: ExtensionUIContext, source: Source, command: (line: string) => Promise<void>) {
    [this.#ui, this.#source, this.command] = [ui, source, command];
    const rows = tabsOf({ shell: this, source }).map((page): Row => {
      return { key: page.title, look: () => ({ label: page.title }), open: () => this.open(page) };
    });
    this.open({ title: "Workflows", empty: "", rows: () => rows });
  }

  showRun(runId: string): void {
    const page = runPage({ shell: this, source: this.#source }, runId);
    this.#stack.length = 1;
    this.open(page);
  }

  open(page: Page): void {
    this.#stack.push({ page, filter: "", offset: 0 });
  }

  ask(question: string, initial?: string): Promise<string | undefined> {
    return this.#ui.input(printableLine(question), initial);
  }

  choose(question: string, options: string[]): Promise<string | undefined> {
    return this.#ui.select(printableLine(question), options);
  }

  confirm(question: string): Promise<boolean> {
    return this.#ui.confirm("Workflows", printableLine(question));
  }

  tell(text: string, color?: ThemeColor): void {
    this.#ui.notify(printable(text), color === "error" || color === "warning" ? color : "info");
  }

  /** Until a dialog is closed. */
  async show(): Promise<void> {
    for (let menu = this.#stack.at(-1); menu; menu = this.#stack.at(-1)) {
      let entries: Map<string, Entry[1]> | undefined;
      try {
        const title = this.#titleOf(menu.page);
        entries = this.#entriesOf(menu);
        const picked = await this.#ui.select(title, [...entries.keys()]);
        if (picked === undefined) return;
        await entries.get(picked)?.();
      } catch (error) {
        this.tell(messageOf(error), "error");
        if (!entries) this.#stack.pop();
      }
    }
  }

  #titleOf(page: Page): string {
    const isEmpty = "rows" in page ? page.rows().length === 0 : "groups" in page && page.groups().length === 0;
    const body = "blocks" in page ? clip(textOf(page), MAX_INLINE_TEXT) : isEmpty && page.empty;
    return those(...(page.header?.(NO_INK, WIDTH) ?? []), printableLine(page.title), body && `\n${body}`).join("\n");
  }

  /** A dialog answers with a label, so no two are the same. */
  #entriesOf(menu: Menu): Map<string, Entry[1]> {
    const { page } = menu;
    const isRoot = this.#stack.length === 1;
    const readAll = (text: string) => this.#ui.editor(`${printableLine(page.title)} (edits are not kept)`, text);
    const back: Entry = [isRoot ? "Close" : "Back", () => this.#stack.pop()];
    const entries = those<Entry>(
      // A dialog's first choice is its default, which should not be one that spends or stops anything.
      "blocks" in page && back,
      ...this.#rowEntries(menu),
      "blocks" in page && textOf(page).length > MAX_INLINE_TEXT && ["Read all of it", () => readAll(textOf(page))],
      ...(page.actions?.() ?? []).map(({ help, run }): Entry => [help, run]),
      !isRoot && ["Refresh", () => {}],
      !("blocks" in page) && back,
    );
    const unique = new Map<string, Entry[1]>();
    for (const [label, act] of entries.reverse()) {
      let name = label;
      for (let nth = 2; unique.has(name); nth++) name = `${label} (${nth})`;
      unique.set(name, act);
    }
    return new Map([...unique].reverse());
  }

  #rowEntries(menu: Menu): Entry[] {
    const { page, filter, offset } = menu;
    if ("blocks" in page) return [];
    const all = "rows" in page ? page.rows() : filter ? allRowsOf(page.groups()) : page.groups();
    const rows = matching(all, filter);
    const turn = (to: number) => () => Object.assign(menu, { offset: to });
    const askFilter = async () => Object.assign(menu, { offset: 0, filter: (await this.ask("Filter", filter)) ?? "" });
    const left = rows.length - offset - PAGE_SIZE;
    return those<Entry>(
      ...rows.slice(offset, offset + PAGE_SIZE).map((row): Entry => [labelOf(row), () => this.#enter(page, row)]),
      left > 0 && [`Next (${left} more)`, turn(offset + PAGE_SIZE)],
      offset > 0 && ["Previous", turn(offset - PAGE_SIZE)],
      this.#stack.length > 1 && [filter ? `Filter: ${printableLine(filter)}` : "Filter", askFilter],
    );
  }

  /** There are no keys to press on a row, so its actions are on the page that it opens to, or on a menu of their own. */
  #enter(page: Page, row: Row | Group): unknown {
    if ("rows" in row && "groups" in page) {
      const rows = () => page.groups().flatMap((group) => (group.key === row.key ? group.rows() : []));
      return this.open({ title: row.look().label, header: page.header, empty: page.empty, rows });
    }
    if (!row.isMenu) return row.open?.();
    return this.open({ title: labelOf(row), blocks: () => [], actions: row.actions });
  }
}

const textOf = (page: Extract<Page, { blocks: unknown }>) =>
  printable(
    page
      .blocks()
      .map(({ text }) => text)
      .join("\n"),
  );
