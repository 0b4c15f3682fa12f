import type { Ceiling } from "../../../policy/ceiling.ts";
import type { Places } from "../../library/places.ts";
import type { StoredRun } from "../../store/stored-run.ts";
import type { Site } from "../../workspace/apply.ts";
import type { Verification } from "../../workspace/verify.ts";
import type { FrontEnd } from "../front-end.ts";
import type { Review } from "./questions.ts";

export interface ApplyRequest {
  /** The run. */
  reference: string | undefined;
  /** Changes, by id, call or label, or by a pattern of labels or paths. With none, the run's merged result. */
  named: string[];
  /** Those to leave out, with commas between them. */
  except?: string | undefined;
  /** A branch to commit to, in place of the checkout. */
  branch?: string | undefined;
  /** Each commit's, in which {label} and {files} stand for its change's. */
  message?: string | undefined;
  /** Asks about each change first. */
  each?: boolean;
  undo?: boolean;
  /** The answer where nobody can be asked. */
  yes?: boolean;
  /** Waives verification where there is no command. */
  noVerify?: boolean;
}

/** What an apply needs of a front end, besides what a run does. */
export interface ApplyFrontEnd extends FrontEnd {
  /** Prints what a person would have been asked about. */
  show(review: Review): Promise<void>;
  /** Starts `/workflow feedback`. Throws its refusal. */
  sendComments(runId: string): Promise<void>;
  /** Runs the verification in view, with a way to stop it if there is one. */
  watch(verify: (view: Pick<Verification, "onStart" | "signal">) => Promise<void>): Promise<void>;
}

/** One apply or undo, as it goes from step to step. */
export interface Job {
  request: ApplyRequest;
  frontEnd: ApplyFrontEnd;
  run: StoredRun;
  site: Site;
  /** Those of the run's project. */
  places: Places;
  ceiling: Ceiling;
}
