// Many calls, many runs, and a long life.
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { script, until } from "../lab/lab.ts";
import { commitFiles, setPolicy, writing } from "../lab/repository.ts";
import { numbered } from "../lab/runs.ts";
import { PACKAGE_ROOT } from "../paths.ts";
import { fanOut, inLab, ours } from "./contenders.ts";
import { costOf, handlesOf, measureTree } from "./process-tree.ts";
import { inTurns, rounded } from "./rounds.ts";

const [SOAK_RUNS, STORED_RUNS, REPLAY_ROUNDS] = [200, 2000, 7];

const SIZES = [
  { agents: 32, atOnce: 16, isLong: true },
  { agents: 320, atOnce: 16, isLong: true },
  { agents: 256, atOnce: 256, isLong: true },
  { agents: 1000, atOnce: 64 },
  { agents: 10_000, atOnce: 64 },
];

export async function benchScale() {
  const rows = [];
  for (const job of SIZES) {
    const { cpuMs, wallMs, peakMb } = await ours(job);
    rows.push({ ...job, cpuMsEach: rounded(cpuMs / job.agents), wallMs, peakMb });
  }
  return rows;
}

/** From the command to the result. The first in a new pi includes loading the package; the second does not. */
export const benchReplay = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const { runId } = await lab.json(`/workflow run --json ${lab.write("test.js", fanOut(1000))}`);
    lab.model.requests = [];
    const inNewPi = async () => {
      const pi = await lab.rpc();
      const pid = pi.child.pid as number;
      let replayed = 0;
      const replay = async () => {
        replayed = (await pi.finish(`/workflow resume ${runId}`)).calls.replayed;
      };
      const [first, second] = [await costOf(pid, replay), await costOf(pid, replay)];
      return { replayed, firstMs: first.wallMs, secondMs: second.wallMs, hosts: measureTree(pid).processes - 1 };
    };
    return { ...(await inTurns(REPLAY_ROUNDS, { inNewPi })).inNewPi, requests: lab.model.requests.length };
  });

/** agent.files on 500 files of 4 KB and a read of each, on the run's clock: in the checkout, and in a snapshot. */
export const benchReads = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    commitFiles(lab, Object.fromEntries(numbered(500).map((name) => [`src/${name}.ts`, name.padEnd(4096, " .")])));
    setPolicy(lab);
    const body = `return (await pipeline(await agent.files("src/**"), agent.read)).filter(Boolean).length`;
    const pi = await lab.rpc();
    const timed = (source: string) => async () => {
      const { result, elapsedMs } = await pi.run(source);
      if (result !== 500) throw new Error(`It read ${result} files.`);
      return { elapsedMs, hosts: measureTree(pi.child.pid as number).processes - 1 };
    };
    return inTurns(REPLAY_ROUNDS, { checkout: timed(script(body)), snapshot: timed(writing(body)) });
  });

export const benchSoak = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    lab.model.keepsRequests = false;
    const pi = await lab.rpc(["--no-session"]);
    const pid = pi.child.pid as number;
    const samples = [];
    for (let run = 1; run <= SOAK_RUNS; run++) {
      await pi.run(fanOut(4));
      const { megabytes, processes } = measureTree(pid);
      if (run % 40 === 0) samples.push({ run, megabytes, processes, ...handlesOf(pid) });
    }
    await until(() => measureTree(pid).processes === 1);
    return { samples, afterIdle: { megabytes: measureTree(pid).megabytes, ...handlesOf(pid) } };
  });

/** Four equal runs under a global limit of 8: how many calls each has finished when the first has all of its 80. */
export const benchFairness = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    lab.settings({ globalMaxConcurrent: 8 });
    const { promise: allLaunched, resolve: open } = Promise.withResolvers<undefined>();
    lab.model.respond = () => allLaunched;
    lab.model.latencyMs = 100;
    const pi = await lab.rpc();
    const runIds = [];
    for (let run = 0; run < 4; run++) runIds.push(await pi.start(pi.lineFor(fanOut(80))));
    open(undefined);
    const journals = (await Promise.all(runIds.map((runId) => pi.outcome(runId)))).map(({ runDir }) =>
      lab.journal(runDir),
    );
    const firstEnd = Math.min(...journals.map((events) => events.at(-1).at));
    return {
      doneAtFirstEnd: journals.map(
        (events) => events.filter(({ type, at }) => type === "call_ended" && at <= firstEnd).length,
      ),
    };
  });

export const benchStoredRuns = () =>
  inLab([PACKAGE_ROOT], async (lab) => {
    const { runDir } = await lab.json(`/workflow run --json ${lab.write("test.js", fanOut(4))}`);
    for (let copy = 1; copy < STORED_RUNS; copy++)
      cpSync(runDir, join(`${dirname(runDir)}-${copy % 200}`, `copy${copy}`), { recursive: true });
    const pi = await lab.rpc();
    await pi.command("/workflow help");
    const timed = async (line: string) => (await costOf(pi.child.pid as number, () => pi.json(line))).wallMs;
    return {
      runs: STORED_RUNS,
      statusMs: await timed("/workflow status --json"),
      listMs: await timed("/workflow list --json"),
    };
  });
