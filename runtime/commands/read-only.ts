// The commands that only look. None spends anything.
import { failureOf, WorkflowError } from "../common/errors.ts";
import { planLaunch } from "../engine/launch/plan.ts";
import { withStandInModels } from "../engine/launch/stand-in-models.ts";
import { Library } from "../library/discovery.ts";
import { inspectSettings } from "../library/settings.ts";
import { isEnabled, placesOf } from "../pi/startup.ts";
import { RunFolder } from "../store/folder.ts";
import { fullStatusOf, outcomeOf } from "../store/outcome.ts";
import { indexRuns, type RunEntry } from "../store/run-index.ts";
import { watchRun } from "../store/run-reader.ts";
import { isOpen } from "../store/state.ts";
import { describeLibrary, type RunRow } from "../ui/list-text.ts";
import { describePlan, factLines } from "../ui/plan-text.ts";
import { resultMessageOf } from "../ui/result.ts";
import { describeProgress } from "../ui/status-text.ts";
import type { Command } from "./command.ts";
import { environmentOf } from "./environment.ts";
import { ADJUSTABLE_FLAGS, JSON_FLAG, launchOptionsOf } from "./flags.ts";
import { RUN, SCRIPT } from "./operands.ts";
import { findRun } from "./session.ts";

const RECENT_RUNS = 10;

function rowOf({ runId, dir }: RunEntry): RunRow {
  try {
    const { name, status, createdAt } = new RunFolder(dir).readRecord();
    return { runId, name, createdAt, status: isOpen(status) ? watchRun(dir).state.status : status };
  } catch (error) {
    return { runId, status: "unreadable", error: failureOf(error).message };
  }
}

export const list: Command = {
  name: "list",
  summary: "List the saved workflows, the files that were skipped, and this project's recent runs",
  operands: [],
  flags: JSON_FLAG,
  run({ flags }, session) {
    const places = placesOf(session.ctx);
    const { problems, warnings } = inspectSettings(places);
    const found = new Library(places).list();
    const ours = indexRuns(places.agentDir).filter(
      ({ rawRecord }) => (rawRecord.project ?? places.project) === places.project,
    );
    const listing = {
      workflows: found.workflows.map(({ script: { meta, path }, origin, shadows }) => {
        return {
          name: meta.name,
          description: meta.description,
          whenToUse: meta.whenToUse,
          source: origin,
          path,
          shadows,
        };
      }),
      skipped: found.skipped.map(({ path, failure }) => ({ path, reason: failure.message })),
      runs: ours.slice(0, RECENT_RUNS).map(rowOf),
      warnings: [...problems, ...warnings],
    };
    return session.io.answer(describeLibrary(listing), listing, flags.has("json"));
  },
};

export const status: Command = {
  name: "status",
  summary: "Show a run's progress or outcome",
  operands: [{ ...RUN, isOptional: true }],
  flags: JSON_FLAG,
  run({ flags, words }, session) {
    const view = findRun(words[0], session);
    const { content } = resultMessageOf(outcomeOf(view), describeProgress(view), "person");
    return session.io.answer(content, fullStatusOf(view), flags.has("json"));
  },
};

export const check: Command = {
  name: "check",
  summary: "Do all that a launch does before approval, and spend nothing",
  operands: [SCRIPT],
  flags: { ...ADJUSTABLE_FLAGS, ...JSON_FLAG },
  takesArgs: true,
  launches: true,
  async run({ flags, words, rest }, session) {
    if (!isEnabled(session.ctx)) {
      throw new WorkflowError("policy_denied", 'A launch would be refused: workflows.json has "enabled": false.');
    }
    const env = withStandInModels(environmentOf(session));
    const script = env.library.open(words[0] as string);
    const plan = await planLaunch(
      { by: "person", script, args: rest || undefined, skipsMissingArgs: true, ...launchOptionsOf(flags) },
      env,
    );
    const { name, description, phases } = script.meta;
    const report = {
      ok: true,
      status: "ok",
      name,
      description,
      path: script.path,
      sourceHash: script.hash,
      phases,
      models: plan.models,
      policy: plan.defaults.grant,
      limits: plan.limits,
      warnings: [...plan.cautions, ...plan.warnings],
      agentTypes: plan.agentTypes.map((type) => type.name),
      children: [...plan.children.values()].map(({ path }) => path),
    };
    return session.io.answer(
      [`${name} is ready to run.`, ...factLines(describePlan(plan, env.project))].join("\n"),
      report,
      flags.has("json"),
    );
  },
};
