import { type Command, deferred } from "./command.ts";
import { FAIL_ON_FLAG } from "./flags.ts";
import { RUN } from "./operands.ts";

const load = () => import("./triage.ts");
const SOURCE = { ...RUN, name: "run|file" };

export const FINDINGS_COMMANDS: Command[] = [
  {
    name: "findings",
    summary: "List a run's findings, the new ones first",
    operands: [{ ...SOURCE, isOptional: true }],
    flags: FAIL_ON_FLAG,
    run: deferred(load, "list"),
  },
  {
    name: "findings accept",
    summary: "Record findings in the baseline, as known",
    operands: [SOURCE, { name: "id", isOptional: true, repeats: true }],
    flags: {},
    run: deferred(load, "acceptRun"),
  },
  {
    name: "findings dismiss",
    summary: "Set a finding aside until its code changes",
    operands: [{ name: "id" }],
    restName: "reason",
    flags: { from: "<run|file>" },
    run: deferred(load, "dismiss"),
  },
  {
    name: "findings reopen",
    summary: "Take a dismissal back",
    operands: [{ name: "id" }],
    flags: {},
    run: deferred(load, "reopen"),
  },
  {
    name: "comment",
    summary: "Put a run's findings on a GitHub pull request",
    operands: [SOURCE],
    flags: { repo: "<owner/name>", pr: "<number>" },
    run: deferred(() => import("./comment.ts"), "commentOnPull"),
  },
];
