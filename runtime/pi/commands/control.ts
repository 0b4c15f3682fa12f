// The commands that act on a live run.
import { findRun } from "../session.ts";
import type { Command } from "./command.ts";
import { RUN } from "./operands.ts";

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

export const abort: Command = {
  name: "abort",
  summary: "Stop a run and all its agents",
  operands: [RUN],
  flags: { yes: null },
  async run({ words }, session) {
    const run = findRun(words[0], session);
    await run.send({ type: "abort" });
    return session.io.answer(`The run ${run.record.runId} has ended: ${run.state.status}.`);
  },
};
