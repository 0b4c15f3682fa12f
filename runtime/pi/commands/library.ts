// The commands that keep, share and schedule workflows. Their bodies load on first use.
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { readJson } from "../../common/files.ts";
import { lazy } from "../../common/lazy.ts";
import { schedulesPath } from "../../library/places.ts";
import type { Command, Operand } from "./command.ts";
import { ADJUSTABLE_FLAGS, JSON_FLAG } from "./flags.ts";
import { RUN, SCRIPT } from "./operands.ts";

const loadSave = lazy(() => import("./library/save.ts"));
const loadFormat = lazy(() => import("./library/format.ts"));
const loadImport = lazy(() => import("./library/import-claude.ts"));
const loadBundles = lazy(() => import("./library/bundles.ts"));
const loadSchedules = lazy(() => import("./library/schedules.ts"));
const loadRunDue = lazy(() => import("./library/run-due.ts"));

const YES_FLAG = { yes: null };
const SCOPE_FLAGS = { project: null, user: null, ...YES_FLAG };

const SCHEDULE: Operand = {
  name: "id",
  choices: () =>
    ((readJson(schedulesPath(getAgentDir())) ?? []) as Record<string, unknown>[]).map((entry) => [
      String(entry.scheduleId),
      String(entry.workflowName),
    ]),
};

export const LIBRARY_COMMANDS: Command[] = [
  {
    name: "save",
    summary: "Keep a completed run's script, for the --project or the --user",
    operands: [RUN],
    flags: SCOPE_FLAGS,
    run: async (line, session) => (await loadSave()).save(line, session),
  },
  {
    name: "format",
    summary: "Tidy a script's layout, and change nothing else",
    operands: [SCRIPT],
    flags: {},
    run: async (line, session) => (await loadFormat()).format(line, session),
  },
  {
    name: "import-claude",
    summary: "Say what a Claude Code script needs here, and offer to save it",
    operands: [{ name: "path" }],
    flags: SCOPE_FLAGS,
    run: async (line, session) => (await loadImport()).importClaude(line, session),
  },
  {
    name: "bundle export",
    summary: "Write a run or a saved workflow to one file that can be handed on",
    operands: [
      { name: "run|name", choices: (session) => [...SCRIPT.choices(session), ...RUN.choices(session)] },
      { name: "file" },
    ],
    flags: YES_FLAG,
    run: async (line, session) => (await loadBundles()).exportBundle(line, session),
  },
  {
    name: "bundle import",
    summary: "Check a bundle and save its workflow, for the --project or the --user",
    operands: [{ name: "file" }],
    flags: SCOPE_FLAGS,
    run: async (line, session) => (await loadBundles()).importBundle(line, session),
  },
  {
    name: "schedule list",
    summary: "List the schedules and when each is due",
    operands: [],
    flags: JSON_FLAG,
    run: async (line, session) => (await loadSchedules()).listSchedules(line, session),
  },
  {
    name: "schedule add",
    summary: 'Schedule a saved workflow for an ISO time, an interval (6h) or a "cron line"',
    operands: [{ name: "id" }, { ...SCRIPT, name: "name" }, { name: "when" }],
    flags: { ...ADJUSTABLE_FLAGS, ...YES_FLAG },
    takesArgs: true,
    run: async (line, session) => (await loadSchedules()).addSchedule(line, session),
  },
  {
    name: "schedule remove",
    summary: "Remove a schedule",
    operands: [SCHEDULE],
    flags: YES_FLAG,
    run: async (line, session) => (await loadSchedules()).removeSchedule(line, session),
  },
  {
    name: "schedule run-due",
    summary: "Launch each schedule that is due, once",
    operands: [],
    flags: { ...JSON_FLAG, ...YES_FLAG },
    run: async (line, session) => (await loadRunDue()).runDue(line, session),
  },
];
