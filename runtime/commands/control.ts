// The commands that act on a live run.
import { recoverRun } from "../engine/recovery.ts";
import { outcomeOf } from "../store/outcome.ts";
import { isOpen } from "../store/state.ts";
import { describeDetached, describeOutcome } from "../ui/summary.ts";
import type { Command } from "./command.ts";
import { JSON_FLAG } from "./flags.ts";
import { RUN } from "./operands.ts";
import { findRun } from "./session.ts";

export const pause: Command = {
  name: "pause",
  summary: "Hold back a run's new calls while the open ones end",
  operands: [RUN],
  flags: {},
  async run({ words }, session) {
    const run = findRun(words[0], session);
    const { runId } = run.record;
    await run.send({ type: "pause" });
    return session.io.answer(`The run ${runId} is paused. To go on: /workflow resume ${runId}`);
  },
};

export const wait: Command = {
  name: "wait",
  summary: "Follow a run to its end, and exit with its code",
  operands: [RUN],
  flags: JSON_FLAG,
  async run({ words, flags }, session) {
    const { io, tracker } = session;
    let run = findRun(words[0], session);
    let outcome = await io.follow(run);
    const successor = outcome?.status === "cancelled" ? findRun(run.record.runId, session) : run;
    if (successor.record.runId !== run.record.runId) {
      run = successor;
      outcome = await io.follow(run);
    }
    if (outcome) {
      io.log(describeOutcome(outcome).join("\n"));
      await io.printOutcome(outcome, flags.has("json"));
      return void (await recoverRun(run.folder.dir, io.warn));
    }
    if (isOpen(run.state.status)) await io.answer(`The result of ${run.record.runId} will come as a message.`);
    tracker.watch(run, "person");
  },
};

export const detach: Command = {
  name: "detach",
  summary: "Move a run to a process of its own, which outlives pi",
  operands: [RUN],
  flags: JSON_FLAG,
  async run({ words, flags }, session) {
    const old = findRun(words[0], session);
    session.io.progress("Detaching, once the replies that are on their way have come…");
    await old.send({ type: "detach" });
    const run = findRun(old.record.runId, session);
    return session.io.answer(describeDetached(run), outcomeOf(run), flags.has("json"));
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
    return session.io.answer(`The run ${run.record.runId} has ended: ${run.state.status}.`);
  },
};
