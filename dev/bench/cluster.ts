// How a cluster scales, what one job costs, and how soon an abort arrives. All on one machine, with the scripted model.
import { readFileSync } from "node:fs";
import { startServer, startWorker } from "../../test/support/cluster.ts";
import { Lab, until } from "../../test/support/lab.ts";
import { descendantsOf, megabytesOf } from "../../test/support/processes.ts";
import { commitFiles } from "../../test/support/repository.ts";
import { fanOut, holdReplies, numbered } from "../../test/support/runs.ts";

const SLOTS = 4;
const SCALING_CALLS = 160;
const COST_CALLS = 400;
const MODEL_MS = 1000;

/** Linux counts a process's time in hundredths of a second. */
function cpuMsOf(pids: number[]): number {
  const fields = pids.map((pid) => readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ") ?? []);
  return fields.reduce((sum, row) => sum + (Number(row[11]) + Number(row[12])) * 10, 0);
}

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

    const family = workers.flatMap(({ process: { pid = 0 } }) => [pid, ...descendantsOf(pid)]);
    async function counters() {
      const info = await server.redis.info();
      const stat = (name: string) => Number(new RegExp(`^${name}:(.*)`, "m").exec(info)?.[1]);
      return {
        userCpuMs: cpuMsOf([pi.child.pid as number]),
        workerCpuMs: cpuMsOf(family),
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
    const workerMegabytes = Math.round(family.reduce((sum, pid) => sum + megabytesOf(pid), 0) / workers.length);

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

if (process.argv[1] === import.meta.filename) console.log(JSON.stringify(await benchCluster(), null, 2));
