// The commands that only look. None spends anything.
import { fullStatusOf, outcomeOf } from "../store/outcome.ts";
import { openRun } from "../store/stored-run.ts";
import { describeCallView } from "../ui/call-status.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeProgress } from "../ui/status-text.ts";
import { callViewOf } from "../views/call.ts";
import { type Command, deferred } from "./command.ts";
import { ADJUSTABLE_FLAGS, ARGS_FLAG } from "./flags.ts";
import { CALL, RUN, SCRIPT } from "./operands.ts";
import { findRun } from "./session.ts";

export const list: Command = {
  name: "list",
  summary: "List the saved workflows and recent runs",
  operands: [],
  flags: { all: null },
  run: deferred(() => import("./list.ts"), "list"),
};

export const spend: Command = {
  name: "spend",
  summary: "Show what workflows have cost",
  operands: [],
  flags: { since: "<7d|date>" },
  run: deferred(() => import("./spend.ts"), "spend"),
};

export const status: Command = {
  name: "status",
  summary: "Show a run's progress or outcome, or one call's",
  operands: [
    { ...RUN, isOptional: true },
    { ...CALL, isOptional: true },
  ],
  flags: {},
  async run({ words }, session) {
    const run = findRun(words[0], session);
    if (words[1] !== undefined) {
      const view = callViewOf(openRun(run.folder.dir), words[1]);
      return { text: describeCallView(view), view };
    }
    const { content } = resultMessageOf(outcomeOf(run), describeProgress(run), "person");
    return { text: content, view: fullStatusOf(run) };
  },
};

export const check: Command = {
  name: "check",
  summary: "Do all that a launch does before approval",
  operands: [SCRIPT],
  flags: { ...ADJUSTABLE_FLAGS, ...ARGS_FLAG },
  takesArgs: true,
  launches: true,
  run: deferred(() => import("./check.ts"), "check"),
};

export const compare: Command = {
  name: "compare",
  summary: "Set two runs' cost and answers side by side",
  operands: [RUN, RUN],
  flags: {},
  run: deferred(() => import("./compare.ts"), "compare"),
};

export const ui: Command = {
  name: "ui",
  summary: "Open a page for findings, changes and the bill",
  operands: [{ ...RUN, isOptional: true }],
  flags: { port: "<n>", "no-open": null },
  run: deferred(() => import("./ui.ts"), "ui"),
};

export const report: Command = {
  name: "report",
  summary: "Write a run as HTML or Markdown, or its result as CSV",
  operands: [RUN, { name: "file", isOptional: true }],
  flags: { yes: null },
  run: deferred(() => import("./report.ts"), "report"),
};
