import type { Ceiling } from "../../policy/ceiling.ts";
import type { AgentExecutor, Attempt, AttemptCommand, AttemptEnd, AttemptSpec } from "../agents/executor.ts";
import { checkSandbox } from "../agents/shell/sandbox-check.ts";
import { type Failure, failureOf, WorkflowError } from "../common/errors.ts";
import { inWorktrees, type WorktreeSite } from "../workspace/executor.ts";
import type { Cache, Place } from "./cache.ts";
import { ReliableChannel } from "./channel.ts";
import type { Mailbox } from "./mailbox.ts";
import { narrow } from "./narrowing.ts";
import { checkSize, MAX_CHANGE_BYTES, MAX_TREE_BYTES, packBetween } from "./packs.ts";
import { type FromWorker, type Part, parseJob, parseToWorker } from "./protocol.ts";

const FETCH_TRIES = 3;

/** What a worker has of its own. */
export interface Machine {
  name: string;
  agentDir: string;
  /** Read for each job, so that a narrower one holds at once. */
  ceiling(): Ceiling;
  installedTools: ReadonlyMap<string, string>;
  executor: AgentExecutor;
}

/** The worker's end of one job. */
export class TakenJob {
  readonly run: string;
  readonly channel: ReliableChannel<FromWorker>;
  readonly #mailbox: Mailbox;
  readonly #early: AttemptCommand[] = [];
  readonly #cancelled = Promise.withResolvers<undefined>();
  readonly #dismissed = Promise.withResolvers<void>();
  #attempt: Attempt | undefined;
  #onStored: (name: string) => void = () => {};
  #failure: Failure | undefined;
  #isDismissed = false;

  constructor(jobId: string, run: string, mailbox: Mailbox) {
    this.run = run;
    this.#mailbox = mailbox;
    this.channel = new ReliableChannel(
      (message) => this.#isDismissed || mailbox.post(run, { type: "message", jobId, ...message }),
      (body) => this.#receive(body),
    );
  }

  /** Settles once the agent has stopped, and the run has its result or no longer wants it. Never rejects. */
  async work(data: unknown, machine: Machine, cache: Cache): Promise<AttemptEnd> {
    this.channel.send({ type: "taken", worker: machine.name });
    const end = await this.#attemptJob(data, machine, cache).catch(
      (error): AttemptEnd => ({ failure: failureOf(error, "workspace") }),
    );
    this.channel.send({ ...(this.#failure ? { failure: this.#failure } : end), type: "ended" });
    await this.#dismissed.promise;
    return end;
  }

  /** Nobody is listening any more. */
  dismiss(): void {
    this.#isDismissed = true;
    this.#obey({ type: "cancel" });
    this.#dismissed.resolve();
  }

  async #attemptJob(data: unknown, machine: Machine, cache: Cache): Promise<AttemptEnd> {
    const job = parseJob(data);
    const ceiling = machine.ceiling();
    const spec = narrow(job, ceiling, machine.installedTools);
    // Fetching a snapshot and starting a host are no stall.
    const pulse = setInterval(() => this.channel.send({ type: "activity" }), spec.pulseMs);
    try {
      if (spec.shell?.isSandboxed) await checkSandbox(machine.agentDir, spec.hosts);
      if (!spec.command) machine.executor.warm();
      return await cache.holding(
        { job, run: this.run, provisions: spec.shell && { ...ceiling.worktree, variables: spec.shell.env } },
        (part) => this.#fetch(part),
        (place) => this.#runAgent(spec, place, machine.executor, () => clearInterval(pulse)),
      );
    } finally {
      clearInterval(pulse);
    }
  }

  #runAgent(spec: AttemptSpec, place: Place, local: AgentExecutor, onBegun: () => void): Promise<AttemptEnd> {
    const ship = async (type: "change" | "checkpoint", from: string, tree: string) => {
      const pack = await packBetween(place.trees, from, tree);
      checkSize("The change", pack.length, MAX_CHANGE_BYTES);
      this.channel.send({ type, tree, pack: pack.toString("base64") });
    };
    const site: WorktreeSite = {
      ...place,
      keep: async (_callId, from, to) => (from === to ? undefined : ship("change", from, to)),
      secure: (from, to) => ship("checkpoint", from, to),
    };
    return new Promise((resolve) => {
      this.#attempt = inWorktrees(local, site).start(spec, (event) => {
        onBegun();
        if (event.type === "ended") resolve(event);
        else if (event.type !== "queued" && event.type !== "gate") this.channel.send(event);
      });
      for (const command of this.#early) this.#attempt.send(command);
    });
  }

  /** The server may lose it between the run's word and our read. */
  async #fetch(part: Part): Promise<Buffer> {
    for (let tries = 0; tries < FETCH_TRIES; tries++) {
      const stored = new Promise<string>((resolve) => {
        this.#onStored = resolve;
      });
      this.channel.send({ type: "want", part });
      const fetched = stored.then((name) => this.#mailbox.fetch(this.run, name, MAX_TREE_BYTES));
      const bytes = await Promise.race([this.#cancelled.promise, fetched]);
      if (bytes === undefined) throw new WorkflowError("cancelled", "The job was cancelled.");
      checkSize(`The ${part}`, bytes?.length ?? 0, MAX_TREE_BYTES);
      if (bytes) return bytes;
    }
    throw new WorkflowError("cluster", `The server keeps losing the ${part}. Set its maxmemory-policy to noeviction.`);
  }

  #receive(body: unknown): void {
    try {
      const message = parseToWorker(body, "The run's message cannot be read");
      if (message.type === "stored") this.#onStored(message.name);
      else this.#obey(message);
    } catch (error) {
      this.#failure = failureOf(error);
      this.#obey({ type: "cancel" });
    }
  }

  #obey(command: AttemptCommand): void {
    if (command.type === "cancel") {
      this.#cancelled.resolve(undefined);
      // Any message shows the run that its order has arrived.
      this.channel.send({ type: "activity" });
    }
    if (this.#attempt) this.#attempt.send(command);
    else this.#early.push(command);
  }
}
