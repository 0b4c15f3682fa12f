// Finding the run that a command or a tool means.
import { basename } from "node:path";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../common/errors.ts";
import type { Run } from "../engine/run.ts";
import type { RunView } from "../store/outcome.ts";
import { watchRun } from "../store/run-reader.ts";
import { isOpen } from "../store/state.ts";
import { locateRun } from "../store/stored-run.ts";
import type { Session } from "./desk.ts";

/** It reads no journal. `live` is the run, if it is going in this pi. */
export function whereIs(reference: string | undefined, { ctx, desk }: Session): { dir: string; live: Run | undefined } {
  const dir = locateRun(getAgentDir(), ctx.cwd, reference || "last");
  return { dir, live: desk.liveRun(basename(dir)) };
}

export function findRun(reference: string | undefined, session: Session): { view: RunView; live: Run | undefined } {
  const { dir, live } = whereIs(reference, session);
  return { view: live ?? watchRun(dir), live };
}

export const ownedElsewhere = ({ record }: RunView) =>
  new WorkflowError(
    "wrong_state",
    `The run ${record.runId} belongs to another pi (process ${record.owner.pid} on ${record.owner.host}). ` +
      "Control it there; /workflow status watches it from here.",
  );

/** A run that this pi can control, or an error that says why it cannot. */
export function findLiveRun(reference: string | undefined, session: Session): Run {
  const { view, live } = findRun(reference, session);
  if (live) return live;
  if (isOpen(view.state.status)) throw ownedElsewhere(view);
  throw new WorkflowError("wrong_state", `The run ${view.record.runId} has already ended: ${view.state.status}.`);
}
