import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { headline } from "../common/text.ts";
import { Library } from "../library/discovery.ts";
import { placesOf } from "../pi/startup.ts";
import { indexRuns, listedStatusOf } from "../store/run-index.ts";
import type { Choice, Operand } from "./command.ts";
import { findRun } from "./session.ts";

export const SCRIPT = {
  name: "name|path",
  choices: ({ ctx }) =>
    new Library(placesOf(ctx)).list().workflows.map(({ script: { meta } }) => [meta.name, meta.description]),
} satisfies Operand;

export const RUN = {
  name: "run",
  choices: ({ ctx }) => [
    ["last", "This project's latest run"],
    ...indexRuns(getAgentDir())
      .filter(({ rawRecord }) => rawRecord.project === ctx.cwd)
      .map((entry): Choice => [entry.runId, `${entry.rawRecord.name} · ${listedStatusOf(entry)}`]),
  ],
} satisfies Operand;

export const CALL: Operand = {
  name: "call",
  choices: (session, [run]) =>
    [...findRun(run, session).state.calls.values()].map(({ callId, status, label }) => [
      callId,
      `${status} · ${label}`,
    ]),
};

export const QUESTION: Operand = {
  name: "call",
  choices: (session, [run]) =>
    [...findRun(run, session).state.questions.values()].map(({ callId, question }) => [callId, headline(question, 80)]),
};
