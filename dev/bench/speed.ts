import { readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { coldPiEach, fanOut, floor, inLab, type Job, ours, rival, withRival } from "./contenders.ts";
import type { Cost } from "./process-tree.ts";
import { inTurns, rounded } from "./rounds.ts";

const FAN: Job = { agents: 256, atOnce: 8, latencyMs: 0 };
const MORE_AGENTS = 1000;
const COLD_AGENTS = 16;
const ROUNDS = { start: 41, rivalStart: 5, fan: 7, more: 3, slow: 1 };

const tokensOf = (body: unknown) => Math.ceil(JSON.stringify(body).length / 4);

const startUp = (packages: string[]) =>
  inLab(packages, async (lab) => {
    const began = performance.now();
    const pi = await lab.rpc(["--no-session"]);
    const startMs = Math.round(performance.now() - began);
    await pi.request({ type: "prompt", message: "Hello" });
    return { startMs, mainTokens: tokensOf((await until(() => lab.model.requests[0])).body) };
  });

/** Each start is compared with a bare one just before it, as the machine drifts by more than the difference. */
async function addedBy(dir: string, rounds: number) {
  const added = async () => {
    const [bare, loaded] = [await startUp([]), await startUp([dir])];
    return { addedStartMs: loaded.startMs - bare.startMs, addedMainTokens: loaded.mainTokens - bare.mainTokens };
  };
  return (await inTurns(rounds, { added })).added;
}

const agentTokens = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    await (await lab.rpc()).run(fanOut(1));
    return tokensOf(lab.agentRequests[0]?.body);
  });

export const benchSpeed = () =>
  withRival(async (dir) => {
    const each = (job: Job): Record<"ours" | "rival" | "floor", () => Promise<Cost>> => ({
      ours: () => ours(job),
      rival: () => rival(dir, job),
      floor: () => floor(job),
    });
    // pi compiles each extension once. That is not what is measured.
    await inTurns(1, each({ ...FAN, agents: 1 }));

    const fan = await inTurns(ROUNDS.fan, each(FAN));
    const more = await inTurns(ROUNDS.more, each({ ...FAN, agents: MORE_AGENTS }));
    const slow = await inTurns(ROUNDS.slow, each({ ...FAN, latencyMs: 500 }));
    const cold = await coldPiEach({ ...FAN, agents: COLD_AGENTS });
    const row = (name: "ours" | "rival" | "floor") => ({
      cpuMs: fan[name].cpuMs,
      cpuMsEachFurther: rounded((more[name].cpuMs - fan[name].cpuMs) / (MORE_AGENTS - FAN.agents)),
      wallMsSlowModel: slow[name].wallMs,
      peakMb: fan[name].peakMb,
    });
    return {
      ours: { ...row("ours"), ...(await addedBy(PACKAGE_ROOT, ROUNDS.start)), agentTokens: await agentTokens() },
      rival: {
        version: JSON.parse(readFileSync(join(dir, "package.json"), "utf8")).version,
        ...row("rival"),
        ...(await addedBy(dir, ROUNDS.rivalStart)),
      },
      floor: row("floor"),
      coldPiEach: { cpuMsEach: Math.round(cold.cpuMs / COLD_AGENTS), peakMb: cold.peakMb },
    };
  });
