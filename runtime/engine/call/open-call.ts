// What the engine needs of a call, be it an agent or one that no model answers.
import type { Failure } from "../../common/errors.ts";
import { forkOfItself } from "./forks.ts";
import type { Match } from "./history.ts";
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

/** The call with what it takes over from its match: its stored turns, and a follow-up in place of its prompt. */
export function goingOnFrom(match: Match | undefined, call: Call): Call {
  if (!match || "answer" in match) return call;
  const { unfinished, followUp } = match;
  if (!followUp) return { ...call, unfinished };
  const source = forkOfItself(followUp.conversation, call.source);
  return { ...call, prompt: followUp.text, reached: followUp.tree ?? call.reached, source, unfinished, followUp };
}
