// A run's files as pages: its outcome, log, journal, script and diffs.
import { count, headline, someOf } from "../../common/text.ts";
import { changeList } from "../../store/changes.ts";
import type { JournalEvent } from "../../store/events.ts";
import { outcomeOf } from "../../store/outcome.ts";
import { excerpt, patchText, storedText } from "../call-texts.ts";
import { headlineOf, type Ink } from "../layout.ts";
import { type Block, GAP, heading } from "../pager.ts";
import { linesOfOutcome } from "../summary.ts";
import { clock, joinFacts } from "../text.ts";
import type { OpenedRun } from "./opened-run.ts";
import { type ListPage, type Look, type Row, refreshed, type TextPage } from "./page.ts";

/** Of one text on a page. Wrapping more would hold pi up. */
export const MAX_TEXT = 200_000;

/** Fields of an event that are left for its own page. */
const UNTELLING = ["workflow", "fingerprint", "sourceHash", "observations"];

const headerFor = (run: OpenedRun) => (ink: Ink, width: number) => headlineOf(run.view, ink, width);

export function outcomePage(run: OpenedRun): TextPage {
  function blocks(): Block[] {
    const { view } = run;
    const { folder, record, state } = view;
    const summary = linesOfOutcome(outcomeOf(view)).map(({ text, color }): Block => ({ text, color: color ?? "text" }));
    const section = (title: string, text: string | undefined) => (text ? [GAP, heading(title), { text }] : []);
    return [
      ...summary,
      { text: folder.dir, color: "dim" },
      ...section("Args", excerpt(JSON.stringify(record.args) ?? "", 2000, "the run's run.json")),
      ...section("Result", state.result && storedText(folder, state.result, MAX_TEXT)),
    ];
  }
  return { title: "Outcome", header: headerFor(run), blocks: refreshed(1000, blocks) };
}

export function scriptPage(run: OpenedRun): TextPage {
  const { folder, record } = run.view;
  const text = folder.readSource(record.sourceHash);
  return { title: "Script", header: headerFor(run), blocks: () => [{ text, form: "script" }] };
}

export function diffPage(run: OpenedRun, changeIds: string[]): TextPage {
  const { folder, state } = run.view;
  const wanted = new Set(changeIds);
  const changes = changeList(state.changes).filter(({ changeId }) => wanted.has(changeId));
  const share = Math.max(2000, Math.floor(MAX_TEXT / changes.length));
  const blocks = changes.flatMap(({ changeId, callId, files, state: placement }): Block[] => [
    GAP,
    heading(joinFacts([changeId, state.calls.get(callId)?.label, placement, count(files.length, "file")])),
    { text: patchText(folder, changeId, share), form: "diff" },
  ]);
  return { title: "Diff", header: headerFor(run), blocks: () => blocks.slice(1) };
}

/** Rows for a list that only grows. Each opens to its whole text. */
function growingRows<Entry>(
  run: OpenedRun,
  title: string,
  look: (entry: Entry) => Look,
  whole: (entry: Entry) => string,
) {
  let rows: Row[] = [];
  let shown: readonly Entry[] = [];
  return (entries: readonly Entry[]): Row[] => {
    // Another list means that the journal was replaced.
    if (entries !== shown) [rows, shown] = [[], entries];
    for (const entry of entries.slice(rows.length)) {
      const open = () => {
        const text = excerpt(whole(entry), MAX_TEXT, "the run's journal.jsonl");
        run.shell.open({ title, blocks: () => [{ text }] });
      };
      rows.push({ key: String(rows.length), look: () => look(entry), open });
    }
    return rows;
  };
}

export function logPage(run: OpenedRun): ListPage {
  const { startedAt, logs } = run.view.state;
  const marks = { info: ["·", "dim"], warn: ["!", "warning"], error: ["✗", "error"] } satisfies Record<
    string,
    Look["mark"]
  >;
  const rowsOf = growingRows<(typeof logs)[number]>(
    run,
    "Message",
    ({ level, message, at }) => ({ mark: marks[level], label: headline(message, 400), aside: clock(at - startedAt) }),
    ({ message }) => message,
  );
  const rows = () => rowsOf(run.view.state.logs);
  return { title: "Log", empty: "The script has logged nothing.", header: headerFor(run), startsAtEnd: true, rows };
}

export function journalPage(run: OpenedRun): ListPage {
  const { startedAt } = run.view.state;
  const shown = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 200);
  const rowsOf = growingRows<JournalEvent>(
    run,
    "Event",
    ({ type, at, ...fields }) => {
      const values = Object.entries(fields).flatMap(([name, value]) =>
        UNTELLING.includes(name) ? [] : shown(Object(value).value ?? value),
      );
      return { label: type, note: joinFacts(values), aside: clock(at - startedAt) };
    },
    (event) => JSON.stringify(event, null, 2),
  );
  function header(ink: Ink, width: number): string[] {
    const damaged = run.journal.damaged.map(String);
    const warning = damaged.length > 0 ? [ink.fg("warning", `Damaged lines: ${someOf(damaged)}`)] : [];
    return [...headerFor(run)(ink, width), ...warning];
  }
  return { title: "Journal", empty: "The journal is empty.", header, rows: () => rowsOf(run.journal.read()) };
}
