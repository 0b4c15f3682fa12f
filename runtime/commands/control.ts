// The commands that act on a live run.
import { recoverRun } from "../engine/recovery.ts";
import { outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { describeDetached } from "../ui/summary.ts";
import type { Command } from "./command.ts";
import { FAIL_ON_FLAG, failOnOf } from "./flags.ts";
import { replyWith } from "./io.ts";
import { RUN } from "./operands.ts";
import { findRun } from "./session.ts";

export const pause: Command = {
  name: "pause",
  summary: "Let open calls end, and hold back new ones",
  operands: [RUN],
  flags: {},
  async run({ words }, session) {
    const run = findRun(words[0], session);
    const { runId } = run.record;
    await run.send({ type: "pause" });
    return { text: `The run ${runId} is paused. To go on: /workflow resume ${runId}`, view: outcomeOf(run) };
  },
};

export const wait: Command = {
  name: "wait",
  summary: "Follow a run to its end, and exit with its code",
  operands: [RUN],
  flags: FAIL_ON_FLAG,
  async run({ words, flags }, session) {
    const failOn = failOnOf(flags);
    const { io } = session;
    const run = findRun(words[0], session);
    const outcome = await io.follow(run);
    if (outcome) {
      await recoverRun(run.folder.dir, io.warn);
      return replyWith(outcome, failOn);
    }
    session.watch?.(run, "person");
    if (!isOpen(run.state.status)) return undefined;
    return { text: `The result of ${run.record.runId} will come as a message.`, view: outcomeOf(run) };
  },
};

export const detach: Command = {
  name: "detach",
  summary: "Let a run outlive pi",
  operands: [RUN],
  flags: {},
  async run({ words }, session) {
    const old = findRun(words[0], session);
    session.io.progress("Detaching, once the replies that are on their way have come…");
    await old.send({ type: "detach" });
    const run = findRun(old.record.runId, session);
    return { text: describeDetached(run), view: outcomeOf(run) };
  },
};

export const abort: Command = {
  name: "abort",
  summary: "Stop a run and all its agents",
  operands: [RUN],
  flags: { yes: null },
  async run({ words }, session) {
    const run = findRun(words[0], session);
    await run.send({ type: "abort" });
    // Its end is no news for the next pi.
    if (run.record.isDetached) await recoverRun(run.folder.dir, session.io.warn);
    return { text: `The run ${run.record.runId} has ended: ${run.state.status}.`, view: outcomeOf(run) };
  },
};
