import type { RunHandle } from "./handle.ts";

/** On globalThis, as a front end may load the engine's modules anew while runs are going. */
const LIVE_RUNS = Symbol.for("pi-workflow-runtime.live-runs");
const globals = globalThis as { [LIVE_RUNS]?: Map<string, RunHandle> };
globals[LIVE_RUNS] ??= new Map();
const byId = globals[LIVE_RUNS];

/** The runs that are going in this process. */
export const liveRuns = (): RunHandle[] => [...byId.values()];

export const liveRun = (runId: string): RunHandle | undefined => byId.get(runId);

const NOTIFYING = Symbol.for("pi-workflow-runtime.notifying");
const notifying = globalThis as { [NOTIFYING]?: Promise<unknown> };

/** A process that exits waits for this, once its runs have ended. */
export const notificationsSent = (): Promise<unknown> | undefined => notifying[NOTIFYING];

export function registerNotification(sent: Promise<void>): void {
  notifying[NOTIFYING] = Promise.all([notifying[NOTIFYING], sent]).then(() => {});
}

export function registerLiveRun(run: RunHandle): void {
  byId.set(run.record.runId, run);
  void run.released.then(() => byId.get(run.record.runId) === run && byId.delete(run.record.runId));
}
