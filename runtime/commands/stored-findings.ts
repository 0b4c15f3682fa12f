// The findings that a command is pointed at: a run of this machine, or the outcome that --json gave on another.
import { statSync } from "node:fs";
import { Type } from "typebox";
import { resolveLikePi } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";
import { Format, Nullable } from "../common/format.ts";
import { type Report, ReportSchema } from "../findings/finding.ts";
import { outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { findRun, type Session } from "./session.ts";

const format = new Format(
  Type.Object({
    ...Type.Partial(ReportSchema).properties,
    runId: Nullable(Type.String()),
    name: Nullable(Type.String()),
    status: Type.String(),
    error: Nullable(Type.Object({ message: Type.String() })),
    dryRun: Type.Optional(Type.Unknown()),
  }),
);

export function storedOutcome(reference: string, session: Session) {
  const path = resolveLikePi(reference, session.places.project);
  if (!/\.json$|\//i.test(reference) && !statSync(path, { throwIfNoEntry: false })?.isFile()) {
    const run = findRun(reference, session);
    if (isOpen(run.state.status))
      throw new WorkflowError(
        "wrong_state",
        `The run ${run.record.runId} is still going. To follow it: /workflow wait ${run.record.runId}`,
      );
    return outcomeOf(run);
  }
  const value = readJson(path);
  if (value === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  const outcome = format.parse(value, "invalid_file", `${path} is not what --json prints for a run`);
  if (outcome.dryRun) throw new WorkflowError("invalid_file", `${path} is from a dry run, whose findings are made up.`);
  return outcome;
}

export function storedReport(reference: string, session: Session): Report & { runId: string | null } {
  const { runId, status, findings, coverage } = storedOutcome(reference, session);
  if (findings && coverage) return { runId, findings, coverage };
  const why = status === "completed" ? "Its script does not call agent.report()" : `It ended as ${status}`;
  throw new WorkflowError("not_found", `The run ${runId ?? reference} has reported no findings. ${why}.`);
}
