// The four ways to run many agents, each in a fresh pi against the scripted model.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installInto } from "../install.ts";
import { Lab, script } from "../lab/lab.ts";
import type { RpcPi } from "../lab/rpc-pi.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { costOf, measureTree } from "./process-tree.ts";
import { BENCH_MODELS, type Job, served } from "./workloads.ts";

const RIVAL = "@tintinweb/pi-subagents";
const JOB_LIMIT_MS = 600_000;
const DISTANT_CAP_USD = 100_000;

/** How the main model launches a script, and hears of its result. */
export interface Door {
  tool: string;
  args: object;
  /** In the details of the tool's result. */
  runIdKey: string;
  resultType: string;
}

export const OUR_DOOR: Door = {
  tool: "workflow_run",
  args: { confirmRun: true },
  runIdKey: "runId",
  resultType: "workflow-result",
};
export const RIVAL_DOOR: Door = {
  tool: "SubagentWorkflow",
  args: {},
  runIdKey: "taskId",
  resultType: "subagent-notification",
};

export const resultIn = (pi: RpcPi, { resultType }: Door) =>
  pi.waitFor((event) => event.type === "message_end" && event.message.customType === resultType, 0, JOB_LIMIT_MS);

/** `work` gets the folder of its package. */
export async function withRival<T>(work: (dir: string) => Promise<T>): Promise<T> {
  const scratch = mkdtempSync(join(tmpdir(), "workflow-bench-"));
  try {
    return await work(join(await installInto(scratch, RIVAL), RIVAL));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** It runs two agents fewer than there are cores, and has no setting for that. */
export function setRivalWidth(lab: Lab, atOnce: number): void {
  const cores = `const os = require("os"), cores = Array(${atOnce + 2}).fill(os.cpus()[0]); os.cpus = () => cores; require("module").syncBuiltinESMExports()`;
  lab.env.NODE_OPTIONS = `--require ${JSON.stringify(lab.write(join(lab.home, "cores.cjs"), cores))}`;
}

export async function inLab<T>(packages: string[], work: (lab: Lab) => Promise<T>, job?: Job): Promise<T> {
  const models = job?.isLong ? BENCH_MODELS : undefined;
  const lab = await Lab.open({ after() {} }, { models, piSettings: { packages } });
  try {
    return await work(lab);
  } finally {
    await lab.close();
  }
}

export const fanOut = (agents: number, meta: object = {}) =>
  script(
    `const answers = await parallel(Array.from({ length: ${agents} }, (_, n) => () => agent("Task " + n + ": reply briefly.")))
return "answers=" + answers.filter(Boolean).length`,
    meta,
  );

/** From the prompt that makes the main model launch the script to the message with its result. pi's own boot is not in it. */
async function launchedByModel(lab: Lab, job: Job, door: Door) {
  const scriptPath = lab.write(join(lab.agentDir, "workflows", "test.js"), fanOut(job.agents));
  const pi = await lab.rpc(["--no-session"]);
  return served(lab, job, () =>
    costOf(pi.child.pid as number, async () => {
      await pi.tool(door.tool, { scriptPath, ...door.args });
      await resultIn(pi, door);
    }),
  );
}

/** A long job runs under a cap that it never nears, so that each request is metered. */
export function ours(job: Job) {
  const door = job.isLong ? { ...OUR_DOOR, args: { ...OUR_DOOR.args, maxCostUsd: DISTANT_CAP_USD } } : OUR_DOOR;
  const work = (lab: Lab) => {
    const { atOnce, agents } = job;
    lab.settings({ maxConcurrent: atOnce, maxAgents: Math.max(1000, agents) });
    return launchedByModel(lab, job, door);
  };
  return inLab([PACKAGE_ROOT], work, job);
}

export function rival(dir: string, job: Job) {
  const work = (lab: Lab) => {
    setRivalWidth(lab, job.atOnce);
    return launchedByModel(lab, job, RIVAL_DOOR);
  };
  return inLab([dir], work, job);
}

/** With its boot, as that is what any process for agents costs. */
export function floor(job: Job) {
  const work = (lab: Lab) =>
    served(lab, job, async () => {
      const began = performance.now();
      const pi = await lab.rpc(["--no-session", "-e", join(import.meta.dirname, "floor-extension.ts")]);
      const pid = pi.child.pid as number;
      const message = `/floor ${job.agents} ${job.atOnce}`;
      const { peakMb } = await costOf(pid, () => pi.request({ type: "prompt", message }, JOB_LIMIT_MS));
      return { cpuMs: measureTree(pid).cpuMs, wallMs: Math.round(performance.now() - began), peakMb };
    });
  return inLab([], work, job);
}

/** The children of this process are the pis, so its own share, which is the model's, is taken off. */
export const coldPiEach = (job: Job) =>
  inLab([], (lab) =>
    served(lab, job, async () => {
      const tasks = Array.from({ length: job.agents }, (_, n) => `Task ${n}: reply briefly.`).values();
      const work = async () => {
        for (const task of tasks)
          await lab.print(task, ["--no-session", "--mode", "json", "--tools", "read,grep,find,ls"]);
      };
      const [ownCpu, ownMb] = [process.cpuUsage(), measureTree(process.pid).megabytes];
      const cost = await costOf(process.pid, () => Promise.all(Array.from({ length: job.atOnce }, work)));
      const { user, system } = process.cpuUsage(ownCpu);
      return { ...cost, cpuMs: Math.round(cost.cpuMs - (user + system) / 1000), peakMb: cost.peakMb - ownMb };
    }),
  );
