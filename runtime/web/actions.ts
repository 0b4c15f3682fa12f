// All that a page can ask for. Each is a command with the flags that are named here, so none can widen the policy.
import { Type } from "typebox";
import { apply } from "../commands/apply.ts";
import type { Command } from "../commands/command.ts";
import { abort, pause } from "../commands/control.ts";
import type { Reply } from "../commands/io.ts";
import { answer, feedback, followup, resolve, resume, retry } from "../commands/launch.ts";
import { findRun, type Session } from "../commands/session.ts";
import { acceptRun, dismiss, reopen } from "../commands/triage.ts";
import { Options, type Tagged, taggedParser } from "../common/format.ts";
import { Id } from "../findings/finding.ts";
import type { RunView } from "../store/outcome.ts";

const callId = Type.String({ pattern: "^c[0-9]+$" });
const text = Type.String({ pattern: "\\S" });
const ids = Type.Array(Id, { minItems: 1 });

const ACTIONS = {
  pause: Type.Object({}),
  abort: Type.Object({}),
  resume: Type.Object({
    limits: Type.Optional(Options({ "max-cost": text, budget: text, "max-tokens": text, timeout: text })),
  }),
  steer: Type.Object({ callId, text }),
  skip: Type.Object({ callId }),
  answer: Type.Object({ callId, text: Type.String({ minLength: 1 }) }),
  retry: Type.Object({ callId }),
  followup: Type.Object({ callId, text }),
  feedback: Type.Object({}),
  resolve: Type.Object({}),
  apply: Type.Object({
    changeIds: Type.Array(Type.String({ pattern: "^d[0-9]+$" })),
    branch: Type.Optional(text),
  }),
  undo: Type.Object({}),
  dismiss: Type.Object({ ids, reason: text }),
  reopen: Type.Object({ ids }),
  accept: Type.Object({ ids }),
};
export type Action = Tagged<typeof ACTIONS>;
export const parseAction = taggedParser(ACTIONS, "usage");

export async function perform(action: Action, { record }: RunView, session: Session): Promise<Reply | undefined> {
  const { runId } = record;
  const call = (run: Command["run"], words: string[], flags: Record<string, string> = {}, rest = "") =>
    run({ words, flags: new Map(Object.entries(flags)), rest, isSplit: true }, session);
  /** A run that had a process of its own gets one again. */
  const launch = (command: Command, words: string[] = [], flags = {}, rest = "") =>
    call(command.run, [runId, ...words], { ...flags, ...(record.isDetached && { detach: "" }) }, rest);

  switch (action.type) {
    case "pause":
      await call(pause.run, [runId]);
      return { text: "The run is paused. Its open calls go on to their end." };
    case "abort":
      return call(abort.run, [runId]);
    case "resume":
      return launch(resume, [], action.limits);
    case "steer":
      await findRun(runId, session).send(action);
      return { text: "The agent gets your message after its next reply." };
    case "skip":
      await findRun(runId, session).send(action);
      return { text: "The script goes on without that call." };
    case "answer":
      return launch(answer, [action.callId], {}, action.text);
    case "retry":
      return launch(retry, [action.callId]);
    case "followup":
      return launch(followup, [action.callId], {}, action.text);
    case "feedback":
      return launch(feedback);
    case "resolve":
      return launch(resolve);
    case "apply":
      return call(apply, [runId, ...action.changeIds], action.branch ? { branch: action.branch } : {});
    case "undo":
      return call(apply, [runId], { undo: "" });
    case "dismiss":
      return call(dismiss, [action.ids.join()], { from: runId }, action.reason);
    case "reopen":
      return call(reopen, [action.ids.join()]);
    case "accept":
      return call(acceptRun, [runId, ...action.ids]);
  }
}
