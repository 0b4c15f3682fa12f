// The commands that act on a live run.
import { answer } from "../output.ts";
import { findLiveRun } from "../runs.ts";
import type { Command } from "./command.ts";
import { RUN } from "./operands.ts";

export const pause: Command = {
  name: "pause",
  summary: "Hold back a run's new calls while the open ones end",
  operands: [RUN],
  flags: {},
  run({ words }, session) {
    const run = findLiveRun(words[0], session);
    const { runId } = run.record;
    run.setPaused(true);
    return answer(session, `The run ${runId} is paused. To go on: /workflow resume ${runId}`);
  },
};

export const abort: Command = {
  name: "abort",
  summary: "Stop a run and all its agents",
  operands: [RUN],
  flags: { yes: null },
  async run({ words }, session) {
    const { runId, status } = await findLiveRun(words[0], session).abort();
    return answer(session, `The run ${runId} has ended: ${status}.`);
  },
};
