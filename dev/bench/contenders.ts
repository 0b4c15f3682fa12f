// The four ways to run many agents, each in a fresh pi against the scripted model.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { installInto } from "../install.ts";
import { Lab, script } from "../lab/lab.ts";
import type { RpcPi } from "../lab/rpc-pi.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { type Cost, costOf, measureTree } from "./process-tree.ts";

const RIVAL = "@tintinweb/pi-subagents";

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
  pi.waitFor((event) => event.type === "message_end" && event.message.customType === resultType, 0, 600_000);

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

export interface Job {
  agents: number;
  atOnce: number;
  latencyMs: number;
}

export async function inLab<T>(packages: string[], work: (lab: Lab) => Promise<T>): Promise<T> {
  const lab = await Lab.open({ after() {} }, { piSettings: { packages } });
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

/** A figure counts only if the model really served every agent. */
async function served(lab: Lab, { agents, latencyMs }: Job, measure: () => Promise<Cost>): Promise<Cost> {
  let requests = 0;
  lab.model.keepsRequests = false;
  lab.model.respond = ({ prompt }) => {
    if (!/Task \d+: reply/.test(prompt)) return undefined;
    requests++;
    return { ms: latencyMs };
  };
  const cost = await measure();
  if (requests !== agents) throw new Error(`${requests} of ${agents} agents reached the model`);
  return cost;
}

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

export const ours = (job: Job) =>
  inLab([PACKAGE_ROOT], (lab) => {
    lab.settings({ maxConcurrent: job.atOnce, maxAgents: Math.max(1000, job.agents) });
    return launchedByModel(lab, job, OUR_DOOR);
  });

export const rival = (dir: string) => (job: Job) =>
  inLab([dir], (lab) => {
    setRivalWidth(lab, job.atOnce);
    return launchedByModel(lab, job, RIVAL_DOOR);
  });

/** With its boot, as that is what any process for agents costs. */
export const floor = (job: Job) =>
  inLab([], (lab) =>
    served(lab, job, async () => {
      const began = performance.now();
      const pi = await lab.rpc(["--no-session", "-e", join(import.meta.dirname, "floor-extension.ts")]);
      const pid = pi.child.pid as number;
      const { peakMb } = await costOf(pid, () => pi.command(`/floor ${job.agents} ${job.atOnce}`));
      return { cpuMs: measureTree(pid).cpuMs, wallMs: Math.round(performance.now() - began), peakMb };
    }),
  );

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
