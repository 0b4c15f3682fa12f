// One page in a terminal: its panes, its cursors and its filter.
import { frame, type Pane } from "../frame.ts";
import { type Ink, wrap } from "../layout.ts";
import { Pager, stepOf } from "../pager.ts";
import type { Action, Group, GroupedPage, Page, Row } from "./page.ts";
import { labelWidthOf, RowList } from "./row-list.ts";

/** Below this, one pane is shown at a time. */
const TWO_PANES_FROM = 64;
/** The keys that come first where not all can be named. */
const KEY_ORDER = "upxrkmdaAcs";

export function matching(rows: Row[], filter: string): Row[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return rows;
  return rows.filter((row) => {
    const { label, note, keywords } = row.look();
    const text = [label, note, keywords].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

export const allRowsOf = (groups: Group[]): Row[] => groups.flatMap((group) => (group.isSummary ? [] : group.rows()));

/** A row's action hides the page's action of the same key. */
export function actionsOf(page: Page, row: Row | undefined): Action[] {
  const own = row?.actions?.() ?? [];
  const others = page.actions?.() ?? [];
  const rank = ({ key }: Action) => (KEY_ORDER + key).indexOf(key);
  const actions = [...own, ...others.filter(({ key }) => !own.some((action) => action.key === key))];
  return actions.sort((a, b) => rank(a) - rank(b));
}

export class PageView {
  readonly page: Page;
  #filter = "";
  readonly #pager = new Pager();
  readonly #groups = new RowList<Group>();
  #rows = new RowList();
  #isOnGroups = false;
  #height = 1;
  #groupsWidth = 0;

  constructor(page: Page) {
    this.page = page;
    this.#pager.follows = "startsAtEnd" in page && page.startsAtEnd === true;
  }

  get filter(): string {
    return this.#filter;
  }

  set filter(text: string) {
    [this.#filter, this.#rows, this.#isOnGroups] = [text, new RowList(), false];
  }

  get isList(): boolean {
    return !("blocks" in this.page);
  }

  get hasGroups(): boolean {
    return "groups" in this.page && !this.#filter && this.#groups.selected !== undefined;
  }

  /** The row that a key acts on. It is the one that was last drawn under the cursor. */
  get row(): Row | undefined {
    return this.#isOnGroups ? undefined : this.#rows.selected;
  }

  invalidate(): void {
    this.#pager.invalidate();
  }

  /** From now on the cursors stay with what they are on. */
  hold(): void {
    this.#groups.hold();
    this.#rows.hold();
  }

  move(step: number): void {
    if (!this.isList) this.#pager.move(step);
    else if (!this.#isOnGroups) {
      this.#groups.hold();
      this.#rows.move(step);
    } else {
      this.#groups.move(step);
      this.#rows = new RowList();
    }
  }

  /** Returns whether the key was one that moves. */
  navigate(key: string): boolean {
    const step = stepOf(key, this.#height);
    if (step) this.move(step);
    else if (key === "left" && this.hasGroups && !this.#isOnGroups) this.#isOnGroups = true;
    else if ((key === "right" || key === "enter") && this.#isOnGroups) this.#isOnGroups = false;
    else return false;
    return true;
  }

  /** Brings the rows up to date, before a redraw or for a key that comes sooner. */
  refresh(): void {
    const { page } = this;
    if ("rows" in page) {
      const rows = matching(page.rows(), this.#filter);
      this.#rows.update(rows, page.startsAtEnd ? rows.length : 0);
    } else if ("groups" in page) {
      const groups = page.groups();
      this.#groups.update(
        groups,
        groups.findIndex(({ isCurrent }) => isCurrent),
      );
      this.#rows.update(
        this.#filter ? matching(allRowsOf(groups), this.#filter) : (this.#groups.selected?.rows() ?? []),
      );
      const widths = groups.slice(0, 100).map((group) => labelWidthOf(group.look()));
      this.#groupsWidth = Math.max(8, ...widths) + 12;
    }
  }

  render(ink: Ink, width: number, height: number): string[] {
    const { page } = this;
    this.#height = height;
    if ("blocks" in page) {
      const lines = this.#pager.render(page.blocks(), ink, width - 4, height).map((line) => ` ${line}`);
      return frame([{ title: page.title, lines, width: width - 2, note: this.#pager.position }], height, ink);
    }
    const panes = this.hasGroups
      ? this.#groupedPanes(page as GroupedPage, ink, width)
      : [this.#rowsPane(this.#filter ? `Filter: ${this.#filter}` : page.title, page.empty, ink, width - 2)];
    return frame(panes, height, ink);
  }

  #rowsPane(title: string, empty: string, ink: Ink, width: number): Pane {
    const isFocused = !this.#isOnGroups;
    const rows = this.#rows.render(ink, width, this.#height, isFocused);
    const excuse = wrap(this.#filter ? "Nothing matches." : empty, width - 2).map((line) => ` ${ink.fg("dim", line)}`);
    return { title, width, isFocused, lines: rows.length > 0 ? rows : excuse, note: this.#rows.position };
  }

  #groupedPanes({ title, empty }: GroupedPage, ink: Ink, width: number): Pane[] {
    const isFocused = this.#isOnGroups;
    const groupsPane = (paneWidth: number): Pane => {
      const lines = this.#groups.render(ink, paneWidth, this.#height, isFocused);
      return { title, lines, isFocused, width: paneWidth, note: this.#groups.position };
    };
    const { label = "", aside = "" } = this.#groups.selected?.look() ?? {};
    if (width < TWO_PANES_FROM)
      return [isFocused ? groupsPane(width - 2) : this.#rowsPane(`← ${label} ${aside}`.trim(), empty, ink, width - 2)];
    const left = Math.min(this.#groupsWidth, Math.floor(width / 3));
    return [groupsPane(left), this.#rowsPane(label, empty, ink, width - left - 3)];
  }
}
