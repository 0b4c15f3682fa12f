// Agents through the pi-subagents host, in the user's own pi.
import { WorkflowError } from "../common/errors.ts";
import type { Settings } from "../library/settings.ts";
import type { ExecutorFactory } from "./executor-factory.ts";

interface Subagents extends Pick<ExecutorFactory, "prepare"> {
  /** Why pi-subagents can take no agents now, if so. */
  whyNot(): string | undefined;
}

const refusal = (problem: string) =>
  new WorkflowError("policy_denied", `${problem} To use subprocesses, remove "executor" from workflows.json.`);

export function subagentsFactory({ cluster }: Settings, { whyNot, prepare }: Subagents): ExecutorFactory {
  return {
    name: "the pi-subagents host",
    capabilities: {
      caps: true,
      guard: true,
      steering: true,
      // pi-subagents makes each session, and makes it empty.
      storedTurns: false,
      // A tool that is stuck in the user's pi cannot be ended, and might write on after its call.
      workspaces: false,
      inPlace: false,
      borrowedTools: false,
      skillFiles: true,
      // Nobody would see the pi-subagents of a detached run's pi.
      detaching: false,
      // It needs stored turns.
      economy: false,
    },
    refusal,
    async checkReady() {
      if (cluster) throw refusal('The settings have both "cluster" and "executor": "pi-subagents".');
      const problem = whyNot();
      if (problem) throw refusal(problem);
    },
    warm() {},
    prepare,
  };
}
