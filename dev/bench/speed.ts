// CPU, memory and time for the same jobs: ours, the rival's and the floor's.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { floor, ours, rival, withRival } from "./contenders.ts";
import { inTurns, rounded } from "./rounds.ts";
import type { Job } from "./workloads.ts";

const CASES: Record<string, Job & { rounds: number }> = {
  longAgents: { agents: 64, atOnce: 16, isLong: true, rounds: 3 },
  manyAgents: { agents: 256, atOnce: 8, rounds: 7 },
  fewAgents: { agents: 8, atOnce: 8, rounds: 11 },
};

export const benchSpeed = () =>
  withRival(async (dir) => {
    const each = (job: Job) => ({ ours: () => ours(job), rival: () => rival(dir, job), floor: () => floor(job) });
    // pi compiles each extension once. That is not what is measured.
    await inTurns(1, each({ agents: 1, atOnce: 1 }));

    const rows: Record<string, object> = {};
    for (const [name, job] of Object.entries(CASES)) {
      const costs = await inTurns(job.rounds, each(job));
      const toRival = (who: "ours" | "floor") => ({
        cpu: rounded(costs[who].cpuMs / costs.rival.cpuMs),
        memory: rounded(costs[who].peakMb / costs.rival.peakMb),
        wall: rounded(costs[who].wallMs / costs.rival.wallMs),
      });
      rows[name] = { ...job, oursToRival: toRival("ours"), floorToRival: toRival("floor"), ...costs };
    }
    return { ...rows, rivalVersion: JSON.parse(readFileSync(join(dir, "package.json"), "utf8")).version };
  });
