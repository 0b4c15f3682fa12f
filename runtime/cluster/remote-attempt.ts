import type { Attempt, AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec } from "../agents/executor.ts";
import { CommandResultSchema } from "../agents/executor.ts";
import { Deadline } from "../common/deadline.ts";
import { type ErrorKind, type Failure, failureOf, messageOf, WorkflowError } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import { compileSchema } from "../script/schema.ts";
import { type Numbered, ReliableChannel } from "./channel.ts";
import { type FromWorker, JOB_VERSION, type Job, type Part, parseFromWorker, type ToWorker } from "./protocol.ts";
import { admitChange, type SharedSnapshot } from "./shared-snapshot.ts";

const CANCEL_GRACE_MS = 1800;
/** Once a worker has heard that its writer is cancelled, the work so far is worth waiting for. */
const WRITER_GRACE_MS = 15_000;
/** These are the agent's doing, and would be the same on any worker. */
const OWN_FAULTS: ErrorKind[] = ["schema", "gate", "empty_answer", "output_limit", "invalid_call"];

/** What an attempt needs of its executor. */
export interface Dispatcher {
  snapshot: SharedSnapshot;
  post(attempt: RemoteAttempt, message: Numbered): void;
  /** Puts it on the server, and gives its name there. */
  supply(part: Part, tree: string): Promise<string>;
  forget(attempt: RemoteAttempt): void;
}

/** The run's end of one job. */
export class RemoteAttempt implements Attempt {
  readonly job: Job;
  readonly channel: ReliableChannel<ToWorker>;
  jobId = "";
  timesQueued = 0;
  /** The mailbox of the worker that has taken it. */
  peer: string | undefined;
  readonly #spec: AttemptSpec;
  readonly #dispatcher: Dispatcher;
  readonly #emit: (event: AttemptEvent) => void;
  #worker = "";
  #change: Extract<FromWorker, { type: "change" }> | undefined;
  /** The latest of a writer's trees that is on this disk. */
  #reached: string;
  /** Events keep their order while a tree is taken in. */
  #passed = Promise.resolve();
  #grace: Deadline | undefined;
  #owesReply = false;
  #isOver = false;

  constructor(spec: AttemptSpec, dispatcher: Dispatcher, emit: (event: AttemptEvent) => void) {
    const { root, borrowed: _pathsAtHome, skillFolders: _noneHere, workspace, ...portable } = spec;
    const { description, baseTree } = dispatcher.snapshot;
    const code = { project: root, snapshot: description.id, tree: workspace?.reached ?? workspace?.tree ?? baseTree };
    this.job = { version: JOB_VERSION, ...portable, ...code };
    this.#reached = code.tree;
    this.#spec = spec;
    this.#dispatcher = dispatcher;
    this.#emit = emit;
    this.channel = new ReliableChannel(
      (message) => dispatcher.post(this, message),
      (body) => this.#receive(body),
    );
    queueMicrotask(() => this.#isOver || emit({ type: "queued" }));
  }

  send(command: AttemptCommand): void {
    if (this.#isOver || command.type === "gate_noted" || command.type === "allow") return;
    if (command.type === "cancel" && !this.peer) {
      this.#end({});
      return;
    }
    this.channel.send(command);
    if (command.type === "permit") this.#owesReply = true;
    if (command.type !== "cancel") return;
    const giveUp = () => this.lose("did not confirm that its agent had stopped");
    this.#grace ??= new Deadline(CANCEL_GRACE_MS, () => {
      if (this.#spec.workspace?.isWriter && this.channel.isHeard) this.#grace = new Deadline(WRITER_GRACE_MS, giveUp);
      else giveUp();
    });
  }

  lose(how: string): void {
    this.fail({ kind: "host_lost", message: `${`The worker ${this.#worker}`.trim()} ${how}.` });
  }

  fail(failure: Failure): void {
    this.#end({ failure });
  }

  #receive(body: unknown): void {
    let message: FromWorker;
    try {
      message = parseFromWorker(body, "a message");
      if (["change", "checkpoint", "files"].includes(message.type) && !this.#spec.workspace?.isWriter)
        throw new Error("a change, from a call that only reads");
      const isReply = message.type === "reply" || message.type === "batched";
      if (isReply && !this.#owesReply) throw new Error("a reply to a request that had no permit");
      if (isReply) this.#owesReply = false;
      if (message.type === "ended" && message.answer) this.#checkAnswer(message.answer.value);
    } catch (error) {
      this.lose(`sent what cannot be accepted: ${headline(messageOf(error), 400).replace(/\.$/, "")}`);
      return;
    }
    if (message.type === "taken") {
      this.#worker = headline(message.worker, 100);
      this.#emit({ type: "taken", worker: this.#worker });
    } else if (message.type === "want") this.#supply(message.part);
    else if (message.type === "change") this.#change = message;
    else if (message.type === "ended")
      this.#end({ ...message, failure: this.#signed(message.failure) }, { hasReported: true });
    else this.#passOn(message);
  }

  #passOn(message: Exclude<FromWorker, { type: "want" | "change" }>): void {
    this.#passed = this.#passed.then(async () => {
      // The agent may yet remove what is refused. If it does not, its change is refused at the end.
      if (message.type === "checkpoint") await this.#takeIn(message).catch(() => {});
      else if (message.type !== "files") this.#emit(message);
      else this.#emit(message.tree === this.#reached ? message : { type: "files" });
    });
  }

  async #takeIn({ tree, pack }: { tree: string; pack: string }): Promise<void> {
    const { snapshot } = this.#dispatcher;
    await admitChange(snapshot, tree, pack).catch((error) => {
      const { kind, message } = failureOf(error, "workspace");
      throw new WorkflowError(kind, `The change from the worker ${this.#worker} was refused. ${message}`, {
        cause: error,
      });
    });
    await snapshot.trees.sync(this.#reached, tree);
    this.#reached = tree;
  }

  #checkAnswer(value: unknown): void {
    const { command, schema = command ? { ...CommandResultSchema } : { type: "string" } } = this.#spec;
    const [problem] = compileSchema(schema)(value, "the answer");
    if (problem) throw new Error(problem);
  }

  #signed(failure: Failure | undefined): Failure | undefined {
    if (!failure) return undefined;
    const { kind, message, stack } = failure;
    return {
      kind,
      ...(stack && { stack }),
      message: OWN_FAULTS.includes(kind) ? message : `On the worker ${this.#worker}: ${message}`,
    };
  }

  #supply(part: Part): void {
    this.#dispatcher.supply(part, this.job.tree).then(
      (name) => this.#isOver || this.channel.send({ type: "stored", name }),
      (error) => this.fail({ kind: "cluster", message: `The code did not reach the cluster: ${messageOf(error)}` }),
    );
  }

  #end(end: AttemptEnd, { hasReported = false } = {}): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#grace?.cancel();
    this.#dispatcher.forget(this);
    void this.#passed
      .then(() => this.#keepChange(hasReported))
      .then(
        () => this.#emit({ ...end, type: "ended" }),
        (error) => this.#emit({ type: "ended", failure: failureOf(error, "workspace") }),
      );
  }

  /** A worker that has reported its end and no change has the job's tree. Of a lost one, the last checkpoint is kept. */
  async #keepChange(hasReported: boolean): Promise<void> {
    const [change, use] = [this.#change, this.#spec.workspace];
    if (!use?.isWriter) return;
    if (change && change.tree !== this.#reached) await this.#takeIn(change);
    const tree = hasReported && !change ? this.job.tree : this.#reached;
    await this.#dispatcher.snapshot.keep?.(use.callId, use.tree, tree);
  }
}
