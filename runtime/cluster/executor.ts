// The AgentExecutor whose attempts are BullMQ jobs. Each run has its own, which connects at the first live call.
import { Queue } from "bullmq";
import type { Attempt, AttemptEvent, AttemptSpec } from "../agents/executor.ts";
import { type Failure, failureOf, messageOf } from "../common/errors.ts";
import { duration } from "../common/text.ts";
import type { Numbered } from "./channel.ts";
import { ANY_WORKER, KEY_PREFIX, Mailbox, type MailboxOwner } from "./mailbox.ts";
import { type Envelope, jobIdOf, type Part } from "./protocol.ts";
import { type Dispatcher, RemoteAttempt } from "./remote-attempt.ts";
import type { Cluster } from "./server.ts";
import { bytesOf, type SharedSnapshot } from "./shared-snapshot.ts";

/** A job that was dropped before it began has cost nothing, and is queued again this often. */
const MAX_TIMES_QUEUED = 5;

export class ClusterExecutor implements Dispatcher, MailboxOwner {
  readonly snapshot: SharedSnapshot;
  readonly #cluster: Cluster;
  readonly #attempts = new Map<string, RemoteAttempt>();
  readonly #uploads = new Map<string, Promise<void>>();
  #link: { mailbox: Mailbox; queue: Queue } | undefined;
  #serial = 0;

  constructor(cluster: Cluster, snapshot: SharedSnapshot) {
    this.#cluster = cluster;
    this.snapshot = snapshot;
  }

  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void): Attempt {
    const attempt = new RemoteAttempt(spec, this, onEvent);
    try {
      this.#enlist(attempt);
    } catch (error) {
      attempt.fail(failureOf(error, "cluster"));
    }
    return attempt;
  }

  async close(): Promise<void> {
    // The queue borrows the mailbox's connection, and holds nothing else.
    await this.#link?.mailbox.close();
  }

  post({ peer, jobId }: RemoteAttempt, message: Numbered): void {
    if (peer) this.#link?.mailbox.post(peer, { type: "message", jobId, ...message });
  }

  /** However many workers ask at once, it is uploaded once. */
  async supply(part: Part, tree: string): Promise<string> {
    const name = part === "tree" ? tree : part;
    const upload =
      this.#uploads.get(name) ??
      this.#connect()
        .mailbox.store(name, () => bytesOf(this.snapshot, part, tree))
        .finally(() => this.#uploads.delete(name));
    this.#uploads.set(name, upload);
    await upload;
    return name;
  }

  forget({ jobId, peer }: RemoteAttempt): void {
    this.#attempts.delete(jobId);
    if (peer) this.#link?.mailbox.post(peer, { type: "done", jobId });
    // If this fails, the worker that takes the job is told "done".
    else this.#link?.queue.remove(jobId).catch(() => {});
  }

  receive(envelope: Envelope): void {
    const { from, jobId } = envelope;
    const attempt = this.#attempts.get(jobId);
    if (envelope.type === "dropped" && attempt) this.#onDropped(attempt);
    if (envelope.type !== "message") return;
    // After a restart two workers can have one job. Only the first is ever given a permit.
    if (!attempt || (attempt.peer ?? from) !== from) {
      this.#link?.mailbox.post(from, { type: "done", jobId });
      return;
    }
    if (!attempt.peer) {
      attempt.peer = from;
      attempt.channel.repeat();
    }
    attempt.channel.receive(envelope);
  }

  repeat(): void {
    for (const attempt of this.#attempts.values()) {
      if (attempt.peer) attempt.channel.repeat();
      else this.#add(attempt);
    }
  }

  awaited(): string[] {
    return [...this.#attempts.values()].map(({ peer }) => peer ?? ANY_WORKER);
  }

  lose(lost: string): void {
    const { address, queue, waitSeconds } = this.#cluster;
    const message =
      `No worker has served the queue "${queue}" at ${address} for ${duration(waitSeconds * 1000)}. ` +
      "Start one with pi-workflow worker.";
    for (const attempt of [...this.#attempts.values()]) {
      if (attempt.peer === lost) attempt.lose("is gone");
      else if (!attempt.peer && lost === ANY_WORKER) attempt.fail({ kind: "cluster", message });
    }
  }

  onServerFailure(failure: Failure): void {
    for (const attempt of [...this.#attempts.values()]) attempt.fail(failure);
  }

  #connect() {
    if (this.#link) return this.#link;
    const mailbox = new Mailbox(this.#cluster, this);
    const queue = new Queue(this.#cluster.queue, {
      connection: mailbox.redis,
      prefix: KEY_PREFIX,
      // Whether an attempt may run again is the run's decision.
      defaultJobOptions: { attempts: 1, removeOnComplete: true, removeOnFail: true },
      // BullMQ would print its advice about the server across pi's screen. Each worker logs it.
      skipVersionCheck: true,
      streams: { events: { maxLen: 100 } },
    });
    // The mailbox hears of the same errors.
    queue.on("error", () => {});
    this.#link = { mailbox, queue };
    return this.#link;
  }

  #enlist(attempt: RemoteAttempt): void {
    attempt.jobId = jobIdOf(this.#connect().mailbox.id, ++this.#serial);
    attempt.timesQueued++;
    this.#attempts.set(attempt.jobId, attempt);
    this.#add(attempt);
  }

  /** BullMQ ignores a job whose id it already has. */
  #add(attempt: RemoteAttempt): void {
    const { mailbox, queue } = this.#connect();
    const { job, jobId } = attempt;
    mailbox.ready
      .then(() => (this.#attempts.has(jobId) ? queue.add("attempt", job, { jobId }) : undefined))
      .catch((error) => {
        const message = `The cluster's server at ${this.#cluster.address} did not take a job: ${messageOf(error)}`;
        attempt.fail({ kind: "cluster", message });
      });
  }

  #onDropped(attempt: RemoteAttempt): void {
    if (attempt.peer || attempt.timesQueued >= MAX_TIMES_QUEUED) {
      attempt.lose("lost its hold on the job");
      return;
    }
    this.#attempts.delete(attempt.jobId);
    this.#enlist(attempt);
  }
}
