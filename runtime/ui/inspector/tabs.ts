// The first page of each tab.
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { headline, someOf } from "../../common/text.ts";
import { Library, type SavedWorkflow } from "../../library/discovery.ts";
import { changeList, hasUnappliedWork, isUnapplied } from "../../store/changes.ts";
import { RunFolder } from "../../store/folder.ts";
import { billOf } from "../../store/outcome.ts";
import { callOf, isOpen } from "../../store/state.ts";
import { ago } from "../list-text.ts";
import { type Block, GAP } from "../pager.ts";
import { countsOf, statusColor } from "../status-text.ts";
import { cost, joinFacts, quoted } from "../text.ts";
import { OpenedRun } from "./opened-run.ts";
import {
  action,
  type Group,
  type Look,
  type Page,
  type PageContext,
  type Row,
  refreshed,
  type Source,
  those,
} from "./page.ts";
import { diffPage } from "./records.ts";
import { runPage } from "./run-page.ts";
import { settingsPage } from "./settings-page.ts";

const LIBRARY_EVERY_MS = 5000;

function runLook(
  source: Source,
  { runId, name, createdAt, status: glanced }: ReturnType<Source["runs"]>[number],
): Look {
  const state = source.peek(runId)?.state;
  const { status = glanced, failures = [] } = state ?? {};
  const color = statusColor({ status, failures });
  return {
    mark: [{ accent: "▶", success: "✓", error: "✗" }[color as string] ?? "!", color],
    label: name,
    note: joinFacts([status.replace("_", " "), ...(state ? countsOf(state) : []), runId]),
    aside: Date.parse(createdAt) > 0 ? ago(createdAt) : "",
    cost: state && cost(billOf(state)),
  };
}

function runsPage(context: PageContext): Page {
  const { shell, source } = context;
  const rowOf = (entry: ReturnType<Source["runs"]>[number]): Row => ({
    key: entry.runId,
    look: () => runLook(source, entry),
    open: () => shell.open(runPage(context, entry.runId)),
  });
  const empty = "No workflow has run in this project yet. Those that you can launch are under Saved.";
  return { title: "Runs", empty, rows: () => source.runs().map(rowOf) };
}

function savedRow({ shell }: PageContext, { script: { meta, path, text }, origin, shadows }: SavedWorkflow): Row {
  async function launch() {
    const args = await shell.ask(`Args for ${meta.name}, as JSON or text (may be empty)`);
    if (args !== undefined) await shell.command(`run ${quoted(meta.name)} ${args}`);
  }
  const actions = () => [action("r", "run", "Run this workflow", launch)];
  const blocks = those<Block>(
    { text: meta.description },
    meta.whenToUse !== undefined && { text: `When: ${meta.whenToUse}`, color: "muted" },
    { text: path, color: "dim" },
    ...shadows.map((shadowed): Block => ({ text: `Shadows ${shadowed}`, color: "warning" })),
    GAP,
    { text, form: "script" },
  );
  return {
    key: path,
    look: () => ({ mark: ["◆", "accent"], label: meta.name, note: headline(meta.description, 300), aside: origin }),
    open: () => shell.open({ title: meta.name, blocks: () => blocks, actions }),
    actions,
  };
}

function savedPage(context: PageContext): Page {
  function rows(): Row[] {
    const { workflows, skipped } = new Library(context.source.places).list();
    const skippedRows = skipped.map(({ path, failure: { message } }): Row => {
      const note = headline(message.replace(path, "It"), 300);
      return {
        key: path,
        look: () => ({ mark: ["!", "warning"], label: basename(path), note, aside: "skipped" }),
        open: () => context.shell.open({ title: basename(path), blocks: () => [{ text: message, color: "warning" }] }),
      };
    });
    return [...workflows.map((workflow) => savedRow(context, workflow)), ...skippedRows];
  }
  return { title: "Saved", empty: "There is no saved workflow.", rows: refreshed(LIBRARY_EVERY_MS, rows) };
}

const CHANGE_MARKS = {
  merged: ["+", "accent"],
  apart: ["○", "warning"],
  conflict: ["✗", "error"],
  replaced: ["○", "dim"],
  applied: ["✓", "success"],
} satisfies Record<string, Look["mark"]>;

function changesGroup(context: PageContext, runId: string): Group[] {
  const { shell, source } = context;
  let view: ReturnType<Source["view"]>;
  try {
    view = source.view(runId);
  } catch {
    // It is in the list of runs, where opening it says what is wrong.
    return [];
  }
  const { state, record } = view;
  if (!hasUnappliedWork(state.changes)) return [];
  const changes = changeList(state.changes);
  const ended = (...given: Parameters<typeof action>) => !isOpen(state.status) && action(...given);
  const rowOf = ({ changeId, callId, files, state: placement }: (typeof changes)[number]): Row => {
    const open = () => shell.open(diffPage(new OpenedRun(context, runId), [changeId]));
    const label = `${changeId} ${callOf(state, callId)?.label ?? callId}`;
    const actions = () =>
      those(
        action("d", "diff", "Diff of this change", open),
        ended("a", "apply", "Apply the run's changes to the checkout", () => shell.command(`apply ${runId}`)),
        isUnapplied({ state: placement }) &&
          ended("A", "apply one", "Apply this change alone", () => shell.command(`apply ${runId} ${changeId}`)),
        ended("c", "clean up", "Clean up: discard the run's changes", () => shell.command(`cleanup ${runId} --force`)),
      );
    const look = () => ({
      mark: CHANGE_MARKS[placement],
      label,
      keepsEnd: true,
      note: someOf(files),
      aside: placement,
    });
    return { key: `${runId} ${changeId}`, look, open, actions, isMenu: true };
  };
  const look = () => ({ label: `${record.name} ${runId}`, keepsEnd: true, aside: String(changes.length) });
  return [{ key: runId, look, rows: () => changes.map(rowOf) }];
}

function changesPage(context: PageContext): Page {
  const hasPatches = ({ dir }: { dir: string }) => existsSync(dirname(new RunFolder(dir).patchPath("")));
  const candidates = refreshed(1000, () => context.source.runs().filter(hasPatches));
  const groups = () => candidates().flatMap(({ runId }) => changesGroup(context, runId));
  return { title: "Changes", empty: "No run has changes that wait to be applied.", groups };
}

export const tabsOf = (context: PageContext): Page[] =>
  [runsPage, savedPage, changesPage, settingsPage].map((of) => of(context));
