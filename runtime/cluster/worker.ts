// Takes attempts from the queue, and runs them in this machine's own pool.
import { mkdirSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { join } from "node:path";
import { type Job as QueueJob, Worker } from "bullmq";
import { codeOf, type Failure, messageOf, WorkflowError } from "../common/errors.ts";
import { namesIn, PRIVATE_FOLDER, writing } from "../common/files.ts";
import { count, duration, headline } from "../common/text.ts";
import { removeFolder } from "../workspace/removal.ts";
import { openWorkFolder, removeWorkFolder } from "../workspace/work-folder.ts";
import { Cache } from "./cache.ts";
import { KEY_PREFIX, Mailbox, type MailboxOwner } from "./mailbox.ts";
import { type Envelope, ownerOf } from "./protocol.ts";
import type { Cluster } from "./server.ts";
import { type Machine, TakenJob } from "./taken-job.ts";

export interface WorkerSetup extends Omit<Machine, "name"> {
  cluster: Cluster;
  concurrency: number;
  /** Where it was started. */
  home: string;
  log(line: string): void;
}

function isDead(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

/** Removes what killed workers of this machine have left. One that had our own pid is dead too. */
async function sweep(folder: string): Promise<void> {
  for (const name of namesIn(folder)) {
    const [, host, pid] = /^(.*)-(\d+)$/.exec(name) ?? [];
    if (host === hostname() && (Number(pid) === process.pid || isDead(Number(pid))))
      await removeFolder(join(folder, name));
  }
}

export class ClusterWorker implements MailboxOwner {
  readonly #setup: WorkerSetup;
  readonly #machine: Machine;
  readonly #mailbox: Mailbox;
  readonly #jobs = new Map<string, TakenJob>();
  readonly #working = new Set<Promise<unknown>>();
  readonly #serverFailed = Promise.withResolvers<Failure>();
  #lastComplaint = "";

  constructor(setup: WorkerSetup) {
    this.#setup = setup;
    this.#machine = { ...setup, name: `${hostname()}-${process.pid}` };
    this.#mailbox = new Mailbox(setup.cluster, this);
  }

  /** Until `stop` settles and the jobs at hand are finished. Throws if the server cannot be reached at the start. */
  async serve(stop: Promise<void>): Promise<void> {
    // Not in the agent directory: the OS sandbox hides that, and an agent's git must read the snapshot's objects.
    const folder = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "pi-workflow-workers");
    const dir = join(folder, this.#machine.name);
    const { agentDir, home } = this.#setup;
    const workFolder = openWorkFolder(agentDir);
    try {
      writing(folder, () => mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER }));
      await sweep(folder);
      const joined = this.#mailbox.setWorking(true).catch(() => this.#serverFailed.promise);
      const failure = await Promise.race([joined, this.#serverFailed.promise, stop]);
      if (failure) throw new WorkflowError(failure.kind, failure.message);
      const worker = this.#open(new Cache(dir, workFolder, home));
      await stop;
      await this.#drain(worker);
    } finally {
      await this.#mailbox.close();
      await Promise.all([removeFolder(dir), removeWorkFolder(workFolder)]);
    }
  }

  receive(envelope: Envelope): void {
    const job = this.#jobs.get(envelope.jobId);
    if (envelope.from !== ownerOf(envelope.jobId)) return;
    if (!job && envelope.type === "message") this.#reportDropped(envelope.jobId);
    else if (envelope.type === "message") job?.channel.receive(envelope);
    else job?.dismiss();
  }

  repeat(): void {
    this.#lastComplaint = "";
    for (const { channel } of this.#jobs.values()) channel.repeat();
  }

  awaited(): string[] {
    return [...this.#jobs.values()].map(({ run }) => run);
  }

  lose(run: string): void {
    for (const [jobId, job] of this.#jobs) if (job.run === run) this.#giveUp(jobId, "its run is gone");
  }

  onServerFailure(failure: Failure): void {
    this.#serverFailed.resolve(failure);
    for (const jobId of this.#jobs.keys()) this.#giveUp(jobId, "the server is gone");
  }

  #open(cache: Cache): Worker {
    const { cluster, concurrency, log } = this.#setup;
    const take = (job: QueueJob) => {
      const working: Promise<void> = this.#take(job, cache).finally(() => this.#working.delete(working));
      this.#working.add(working);
      return working;
    };
    const worker = new Worker(cluster.queue, take, {
      concurrency,
      connection: this.#mailbox.redis,
      prefix: KEY_PREFIX,
      runRetryDelay: 1000,
      // A job whose lock has lapsed fails. Only its run knows whether it is safe to repeat.
      maxStalledCount: 0,
      removeOnComplete: { count: 0 },
      removeOnFail: { count: 0 },
    });
    worker.on("stalled", (jobId) => this.#reportDropped(jobId));
    worker.on("error", (error) => {
      const complaint = headline(messageOf(error) || String(codeOf(error)), 300);
      if (complaint !== this.#lastComplaint) log(`The server: ${complaint}`);
      this.#lastComplaint = complaint;
    });
    const slots = count(concurrency, "slot");
    log(`The worker ${this.#machine.name} serves the queue "${cluster.queue}" at ${cluster.address} with ${slots}.`);
    return worker;
  }

  async #take({ id: jobId = "", data }: QueueJob, cache: Cache): Promise<void> {
    const { log } = this.#setup;
    const run = ownerOf(jobId);
    if (!run) return log(`${headline(jobId, 60)} is no job of a workflow, and is removed.`);
    const isOrphan = await this.#mailbox.absentOf([run]).then(
      (absent) => absent.length > 0,
      () => false,
    );
    if (this.#jobs.has(jobId)) return;
    if (isOrphan) return this.#giveUp(jobId, "its run is gone");
    const [job, startedAt] = [new TakenJob(jobId, run, this.#mailbox), performance.now()];
    this.#jobs.set(jobId, job);
    const { answer, failure } = await job.work(data, this.#machine, cache);
    this.#jobs.delete(jobId);
    const verdict = answer ? "completed" : failure ? "failed" : "was cancelled";
    const why = failure ? `: ${headline(failure.message, 300)}` : ".";
    log(`${jobId} ${verdict} after ${duration(performance.now() - startedAt)}${why}`);
  }

  #giveUp(jobId: string, why: string): void {
    this.#setup.log(`${jobId} is dropped, as ${why}.`);
    this.#jobs.get(jobId)?.dismiss();
    // For a run that was only cut off.
    this.#reportDropped(jobId);
  }

  #reportDropped(jobId: string): void {
    const run = ownerOf(jobId);
    if (run) this.#mailbox.post(run, { type: "dropped", jobId });
  }

  async #drain(worker: Worker): Promise<void> {
    this.#setup.log(`Draining: no new jobs, and ${count(this.#working.size, "job")} to finish.`);
    this.#mailbox.setWorking(false).catch(() => {});
    let isClosed = false;
    const closed = worker.close().then(() => {
      isClosed = true;
    });
    // With no server BullMQ would wait for ever to report the last jobs.
    while (!isClosed && (this.#working.size > 0 || this.#mailbox.isConnected))
      await Promise.race([closed, new Promise((resolve) => setTimeout(resolve, 200))]);
  }
}
