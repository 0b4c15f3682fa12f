// What the inspector shows, apart from how: a terminal draws these pages, and over RPC they become pi's dialogs.
import type { ThemeColor } from "@earendil-works/pi-coding-agent";
import type { RunHandle } from "../../engine/handle.ts";
import type { Places } from "../../library/places.ts";
import type { RunView } from "../../store/outcome.ts";
import type { Ink } from "../layout.ts";
import type { Block } from "../pager.ts";

export interface Action {
  key: string;
  /** One word, for the line of keys. */
  label: string;
  /** A sentence, for the list of keys and for a menu. */
  help: string;
  run(): unknown;
}

/** Its label and note are anyone's, and are made printable when drawn. */
export interface Look {
  mark?: [glyph: string, color: ThemeColor];
  label: string;
  /** The label is cut in its middle. */
  keepsEnd?: boolean;
  note?: string;
  /** Our own figures, at the right edge. */
  aside?: string;
  cost?: string;
  depth?: number;
  /** What a filter finds it by, beside its label and note. */
  keywords?: string;
}

/** Only the rows in view are asked how they look. */
export interface Row {
  key: string;
  look(): Look;
  open?(): unknown;
  actions?(): Action[];
  /** What it opens to does not offer its actions. */
  isMenu?: boolean;
}

export interface Group extends Row {
  rows(): Row[];
  /** The cursor rests here until the user moves it. */
  isCurrent?: boolean;
  /** Its rows are in other groups too. */
  isSummary?: boolean;
}

interface PageBase {
  title: string;
  /** Lines that stay above it. */
  header?(ink: Ink, width: number): string[];
  actions?(): Action[];
}

export interface ListPage extends PageBase {
  rows(): Row[];
  empty: string;
  startsAtEnd?: boolean;
}

export interface GroupedPage extends PageBase {
  groups(): Group[];
  empty: string;
}

export interface TextPage extends PageBase {
  blocks(): Block[];
  startsAtEnd?: boolean;
}

export type Page = ListPage | GroupedPage | TextPage;

/** What a page may ask of whatever shows it. A question that is closed gives undefined, or false. */
export interface Shell {
  open(page: Page): void;
  ask(question: string, initial?: string): Promise<string | undefined>;
  confirm(question: string): Promise<boolean>;
  choose(question: string, options: string[]): Promise<string | undefined>;
  tell(text: string, color?: ThemeColor): void;
  /** Steps aside for a /workflow line, with its own dialogs, and comes back. */
  command(line: string): Promise<void>;
}

export interface Source {
  places: Places;
  liveRun(runId: string): RunHandle | undefined;
  /** The run as it is now. Throws if it cannot be read. */
  view(runId: string): RunView;
  /** The same, if it costs no waiting. Otherwise it is read for a later redraw. */
  peek(runId: string): RunView | undefined;
  /** This project's runs and all that are live here, the newest first. */
  runs(): { runId: string; dir: string; name: string; status: string; createdAt: string }[];
}

export interface PageContext {
  shell: Shell;
  source: Source;
}

export const action = (key: string, label: string, help: string, run: () => unknown): Action => ({
  key,
  label,
  help,
  run,
});

/** Leaves out the entries that do not apply. */
export const those = <Entry>(...entries: (Entry | false | undefined)[]): Entry[] =>
  entries.filter((entry): entry is Entry => entry !== false && entry !== undefined);

/** For what is read from disk: it is read again at most once in `milliseconds`, however often it is drawn. */
export function refreshed<Value>(milliseconds: number, read: () => Value): () => Value {
  let last: { value: Value; at: number } | undefined;
  return () => {
    if (!last || performance.now() - last.at > milliseconds) last = { value: read(), at: performance.now() };
    return last.value;
  };
}
