// How a cluster scales, what one job costs, and how soon an abort arrives. All on one machine, with the scripted model.
import { startServer, startWorker } from "../lab/cluster.ts";
import { Lab, until } from "../lab/lab.ts";
import { commitFiles } from "../lab/repository.ts";
import { fanOut, holdReplies, numbered } from "../lab/runs.ts";
import { measureTree } from "./process-tree.ts";

const SLOTS = 4;
const SCALING_CALLS = 160;
const COST_CALLS = 400;
const MODEL_MS = 1000;

export async function benchCluster() {
  const lab = await Lab.open({ after() {} });
  try {
    commitFiles(lab, { "a.txt": "one\n" });
    const server = await startServer(lab);
    // More than the workers have slots, so that the next job is always waiting.
    lab.settings({ cluster: { url: server.urlWithPassword }, maxConcurrent: 32 });
    const addWorker = () => startWorker(lab, { url: server.url }, { concurrency: SLOTS });
    const [pi, first] = await Promise.all([lab.rpc(), addWorker()]);
    async function timed(calls: number, latencyMs: number): Promise<number> {
      lab.model.latencyMs = latencyMs;
      const outcome = await pi.run(fanOut(numbered(calls)));
      if (outcome.calls.completed !== calls) throw new Error(`A run failed: ${JSON.stringify(outcome.failures)}`);
      return outcome.elapsedMs;
    }
    // A first round starts each worker's agent host and fills its cache.
    const scaled = async () => {
      await timed(16, MODEL_MS / 4);
      return timed(SCALING_CALLS, MODEL_MS);
    };
    const oneWorkerMs = await scaled();
    const workers = [first, ...(await Promise.all([addWorker(), addWorker(), addWorker()]))];
    const fourWorkersMs = await scaled();

    const ofWorkers = (figure: "cpuMs" | "megabytes") =>
      workers.reduce((sum, { process: { pid = 0 } }) => sum + measureTree(pid)[figure], 0);
    async function counters() {
      const info = await server.redis.info();
      const stat = (name: string) => Number(new RegExp(`^${name}:(.*)`, "m").exec(info)?.[1]);
      return {
        userCpuMs: measureTree(pi.child.pid as number).cpuMs,
        workerCpuMs: ofWorkers("cpuMs"),
        serverCpuMs: (stat("used_cpu_sys") + stat("used_cpu_user")) * 1000,
        serverCommands: stat("total_commands_processed"),
        serverBytes: stat("total_net_input_bytes") + stat("total_net_output_bytes"),
      };
    }
    const before = await counters();
    await timed(COST_CALLS, 0);
    const spent = Object.entries(await counters()) as [keyof typeof before, number][];
    const perJob = Object.fromEntries(
      spent.map(([name, now]) => [name, +((now - before[name]) / COST_CALLS).toFixed(2)]),
    );
    const workerMegabytes = Math.round(ofWorkers("megabytes") / workers.length);

    const held = holdReplies(lab);
    const runId = await pi.start(pi.lineFor(fanOut(numbered(16))));
    await held.reach(16);
    const abortedAt = performance.now();
    await Promise.all([pi.command(`/workflow abort ${runId}`), until(() => lab.model.open === 0)]);
    const abortMs = Math.round(performance.now() - abortedAt);
    const speedUp = +(oneWorkerMs / fourWorkersMs).toFixed(2);
    return { calls: SCALING_CALLS, oneWorkerMs, fourWorkersMs, speedUp, abortMs, perJob, workerMegabytes };
  } finally {
    await lab.close();
  }
}
