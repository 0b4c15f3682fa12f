// What the launching process and a run's own tell each other, until the run is going.
import type { Failure } from "../../common/errors.ts";
import type { Handover } from "../../engine/launch/detach.ts";

export interface ToOwner {
  handover: Handover;
  /** Where its output goes. It moves the file into the run's folder. */
  logPath: string;
}

/** Under a key of its own, as the user's extensions share the channel. */
export interface FromOwner {
  workflowOwner: { type: "ready" } | { type: "started"; runId: string } | { type: "refused"; failure: Failure };
}
