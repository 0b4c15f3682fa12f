import { changeList } from "../store/changes.ts";
import { type Command, deferred, type Operand } from "./command.ts";
import { RUN } from "./operands.ts";
import { findRun } from "./session.ts";

const CHANGES: Operand = {
  name: "change",
  isOptional: true,
  repeats: true,
  choices: (session, [run]) =>
    changeList(findRun(run, session).state.changes).map(({ changeId, state, files }) => [
      changeId,
      `${state} · ${files.join(", ")}`,
    ]),
};

export const CHANGE_COMMANDS: Command[] = [
  {
    name: "worktrees",
    summary: "List the changes that a run's agents made",
    operands: [{ ...RUN, isOptional: true }],
    flags: {},
    run: deferred(() => import("./worktrees.ts"), "listChanges"),
  },
  {
    name: "apply",
    summary: "Review changes, and write them to the checkout or a branch",
    operands: [RUN, CHANGES],
    flags: {
      each: null,
      except: "<changes>",
      branch: "<name>",
      message: "<text>",
      undo: null,
      "no-verify": null,
      yes: null,
    },
    run: deferred(() => import("./apply.ts"), "apply"),
  },
  {
    name: "cleanup",
    summary: "Remove a run's worktrees and applied changes",
    operands: [RUN],
    flags: { force: null, yes: null },
    run: deferred(() => import("./worktrees.ts"), "cleanUp"),
  },
  {
    name: "setup",
    summary: "Set what workflow agents may do",
    operands: [],
    flags: {},
    run: deferred(() => import("./setup.ts"), "runSetup"),
  },
];
