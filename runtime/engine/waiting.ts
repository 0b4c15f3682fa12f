// A run that has ended with its questions open. It stops waiting once: for the run that continues it, or for an abort.
import { join } from "node:path";
import { WorkflowError } from "../common/errors.ts";
import { withLock } from "../common/lock.ts";
import { amendRun, openRun } from "../store/stored-run.ts";

/** Held by whoever continues or aborts the ended run in `dir`, in whatever process. */
export const withSuccessorLock = <T>(dir: string, work: () => T | Promise<T>): Promise<T> =>
  withLock(join(dir, "successor"), work);

/** Under the lock. */
export function requireWaiting(dir: string): void {
  const { record, state } = openRun(dir);
  if (state.status === "waiting") return;
  const why = state.error?.message ?? "";
  throw new WorkflowError("wrong_state", `The run ${record.runId} is no longer waiting. ${why}`.trim());
}

/** Under the lock. The run is `cancelled` from now on, as a live one is that another takes over. */
export const stopWaiting = (dir: string, message: string): Promise<void> =>
  amendRun(dir, ({ state }) => (state.status === "waiting" ? [{ type: "questions_closed", message }] : []));

export const abortWaiting = (dir: string): Promise<void> =>
  withSuccessorLock(dir, () => {
    requireWaiting(dir);
    return stopWaiting(dir, "The run was aborted.");
  });
