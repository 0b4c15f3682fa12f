// What a package costs a pi that runs no workflow, and what an agent costs before it has done anything.
import { until } from "../lab/lab.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { coldPiEach, fanOut, inLab, withRival } from "./contenders.ts";
import { inTurns } from "./rounds.ts";

const COLD_AGENTS = 16;
const ROUNDS = { ours: 21, rival: 5 };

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
  // pi compiles each extension once. That is not what is measured.
  await startUp([dir]);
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

export const benchIdle = () =>
  withRival(async (dir) => {
    const ours = { ...(await addedBy(PACKAGE_ROOT, ROUNDS.ours)), agentTokens: await agentTokens() };
    const rival = await addedBy(dir, ROUNDS.rival);
    const cold = await coldPiEach({ agents: COLD_AGENTS, atOnce: 8 });
    return { ours, rival, coldPiEach: { cpuMsEach: Math.round(cold.cpuMs / COLD_AGENTS), peakMb: cold.peakMb } };
  });
