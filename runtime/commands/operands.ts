import { inRepositoryOf } from "../common/paths.ts";
import { headline } from "../common/text.ts";
import { indexRuns, listedStatusOf } from "../store/run-index.ts";
import type { Choice, Operand } from "./command.ts";
import { findRun, loadLibrary } from "./session.ts";

export const SCRIPT = {
  name: "name|path",
  async choices({ places }) {
    const { workflows } = new (await loadLibrary()).Library(places).list();
    return workflows.map(({ script: { meta } }): Choice => [meta.name, meta.description]);
  },
} satisfies Operand;

export const RUN = {
  name: "run",
  choices({ places }): Choice[] {
    const isOurs = inRepositoryOf(places.project);
    const runs = indexRuns(places.agentDir).filter(({ rawRecord }) => isOurs(rawRecord.project));
    return [
      ["last", "This repository's latest run"],
      ...runs.map((entry): Choice => [entry.runId, `${entry.rawRecord.name} · ${listedStatusOf(entry)}`]),
    ];
  },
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
