// The commands that keep, share and schedule workflows.
import { readJson } from "../common/files.ts";
import { schedulesPath } from "../library/places.ts";
import { type Command, deferred, type Operand } from "./command.ts";
import { ADJUSTABLE_FLAGS, ARGS_FLAG } from "./flags.ts";
import { RUN, SCRIPT } from "./operands.ts";

const YES_FLAG = { yes: null };
const SCOPE_FLAGS = { project: null, user: null, ...YES_FLAG };

const SCHEDULE: Operand = {
  name: "id",
  choices: ({ places }) =>
    ((readJson(schedulesPath(places.agentDir)) ?? []) as Record<string, unknown>[]).map((entry) => [
      String(entry.scheduleId),
      String(entry.workflowName),
    ]),
};

export const LIBRARY_COMMANDS: Command[] = [
  {
    name: "save",
    summary: "Keep a completed run's script",
    operands: [RUN],
    flags: SCOPE_FLAGS,
    run: deferred(() => import("./library/save.ts"), "save"),
  },
  {
    name: "format",
    summary: "Tidy a script's layout",
    operands: [SCRIPT],
    flags: {},
    run: deferred(() => import("./library/format.ts"), "format"),
  },
  {
    name: "import-claude",
    summary: "Check and save a Claude Code script",
    operands: [{ name: "path" }],
    flags: SCOPE_FLAGS,
    run: deferred(() => import("./library/import-claude.ts"), "importClaude"),
  },
  {
    name: "bundle export",
    summary: "Write a workflow to one file",
    operands: [
      { name: "run|name", choices: async (session) => [...(await SCRIPT.choices(session)), ...RUN.choices(session)] },
      { name: "file" },
    ],
    flags: YES_FLAG,
    run: deferred(() => import("./library/bundles.ts"), "exportBundle"),
  },
  {
    name: "bundle import",
    summary: "Check a bundle and save its workflow",
    operands: [{ name: "file" }],
    flags: SCOPE_FLAGS,
    run: deferred(() => import("./library/bundles.ts"), "importBundle"),
  },
  {
    name: "schedule list",
    summary: "List the schedules",
    operands: [],
    flags: {},
    run: deferred(() => import("./library/schedules.ts"), "listSchedules"),
  },
  {
    name: "schedule add",
    summary: 'Add a time, interval or "cron line"',
    operands: [{ name: "id" }, { ...SCRIPT, name: "name" }, { name: "when" }],
    flags: { ...ADJUSTABLE_FLAGS, ...ARGS_FLAG, ...YES_FLAG, consent: null },
    takesArgs: true,
    run: deferred(() => import("./library/schedules.ts"), "addSchedule"),
  },
  {
    name: "schedule remove",
    summary: "Remove a schedule",
    operands: [SCHEDULE],
    flags: YES_FLAG,
    run: deferred(() => import("./library/schedules.ts"), "removeSchedule"),
  },
  {
    name: "schedule run-due",
    summary: "Launch each schedule that is due",
    operands: [],
    flags: { ...YES_FLAG, detach: null },
    run: deferred(() => import("./library/run-due.ts"), "runDue"),
  },
];
