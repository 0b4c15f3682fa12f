// What `Calls` needs of a call, be it an agent or one that no model answers.
import type { Failure } from "../../common/errors.ts";
import type { Call, CallEnd } from "./live-call.ts";

/** What every call has once it is admitted, whoever answers it. */
export type AdmittedCall = Pick<Call, "callId" | "frame" | "allowances" | "priority" | "tree">;

/** A call from its start to the script's hearing of it. */
export interface OpenCall {
  /** It is getting on, and to stop it would waste what it has done. */
  readonly isAtWork: boolean;
  /** So the script need not wait until its end is safe from a power cut. */
  readonly isFreeToRepeat?: boolean;
  run(): Promise<CallEnd>;
  stop(failure: Failure): void;
  /** The same, but what is under way is done first. */
  stopAfterTurn(failure: Failure): void;
  /** Gives up its slot. */
  leave(): void;
  /** Only an agent can be steered. */
  steer?(text: string): void;
}
