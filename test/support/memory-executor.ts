// An executor that speaks the protocol of runtime/agents/executor.ts from memory. A function stands for the provider.
import { setImmediate as nextTick } from "node:timers/promises";
import type {
  AgentExecutor,
  Attempt,
  AttemptCommand,
  AttemptEnd,
  AttemptEvent,
  AttemptSpec,
  PermitCommand,
  RequestFault,
} from "../../runtime/agents/executor.ts";
import { startCommand } from "../../runtime/agents/shell/command.ts";
import { ownLinesOf } from "../../runtime/agents/turns.ts";
import { NO_USAGE, type Usage } from "../../runtime/agents/usage.ts";
import { batchingOf, replyIn, writtenForBatch } from "./memory-batches.ts";

/** In dollars for a million tokens. Every model of the harness has this price. */
export const PRICE = { input: 1, output: 10, cacheRead: 0.1, cacheWrite: 1 };
const DEFAULT_TOKENS = { input: 100, output: 10, cacheRead: 0, cacheWrite: 0 };

/** A request that the run has permitted. */
export interface Request {
  prompt: string;
  spec: AttemptSpec;
  /** From 1. A request that is sent again, after a fault or a cut, has the same turn. */
  turn: number;
  /** From 1: how often this turn's request has been sent. Probes do not count. */
  tries: number;
  maxOutput: number | null;
  isProbe: boolean;
  tier: PermitCommand["tier"];
  /** The prompts of the conversation that it forks. */
  before: string[];
  /** The steering that has reached the conversation. */
  steering: string[];
  /** Aborts when the run interrupts the request or cancels the attempt. The reply is then not waited for. */
  signal: AbortSignal;
  /** Sends the run any event, also one that breaks the protocol. */
  emit(event: AttemptEvent): void;
}

export interface Reply {
  /** The answer. The default is the prompt. */
  value?: unknown;
  /** The agent calls a tool and takes another turn. It waits for the tool, if that is a promise. */
  tool?: true | Promise<unknown>;
  /** The tool changes nothing, so it does not wait for the reply to be saved. */
  isRead?: boolean;
  /** With `tool`: the provider has changed files as that tool, so the turn counts only once those are stored. */
  hasWritten?: true;
  /** 100 tokens in and 10 out at the list price, or none with a fault. Output above the permit's cap cuts the reply. */
  usage?: Partial<Usage>;
  /** The provider does not report the usage, and the agent measures its output as this much. */
  unreportedOutput?: number;
  /** It is served in the tier that it asked for. */
  isDiscounted?: boolean;
  fault?: Omit<RequestFault, "message"> & { message?: string };
  /** The attempt ends like this at once, and reports no reply: as when its host is lost. */
  end?: AttemptEnd;
}

/** A string is the answer; undefined answers with the prompt. */
export type Provider = (request: Request) => Reply | string | undefined | Promise<Reply | string | undefined>;

/** A reply that never comes. */
export const never = () => new Promise<never>(() => {});

const aborted = (signal: AbortSignal) =>
  new Promise<void>((resolve) => (signal.aborted ? resolve() : signal.addEventListener("abort", () => resolve())));

function usageOf(given: Partial<Usage> = {}, cap: number | null, base: Partial<Usage>) {
  const wanted = { ...NO_USAGE, ...base, ...given };
  const usage = { ...wanted, output: Math.min(wanted.output, cap ?? wanted.output) };
  const listPrice = Object.entries(PRICE).reduce((sum, [kind, price]) => sum + (usage[kind] * price) / 1e6, 0);
  return { usage: { ...usage, costUsd: given.costUsd ?? listPrice }, wasCut: usage.output < wanted.output };
}

class MemoryAttempt implements Attempt {
  readonly #executor: MemoryExecutor;
  readonly #spec: AttemptSpec;
  readonly #emit: (event: AttemptEvent) => void;
  readonly #cancelled = new AbortController();
  readonly #heard: string[] = [];
  readonly #unheard: string[] = [];
  #lineId: number;
  #lastReply: any;
  #onSaved = () => {};
  #interrupted = new AbortController();
  #onPermit: (permit?: PermitCommand) => void = () => {};

  constructor(executor: MemoryExecutor, spec: AttemptSpec, emit: (event: AttemptEvent) => void) {
    this.#executor = executor;
    this.#spec = spec;
    this.#emit = emit;
    this.#lineId = spec.earlier?.lines.at(-1)?.mark.id ?? 0;
  }

  send(command: AttemptCommand): void {
    if (command.type === "permit") this.#onPermit(command);
    else if (command.type === "interrupt") this.#interrupted.abort();
    else if (command.type === "steer") this.#unheard.push(command.text);
    else if (command.type === "saved") this.#onSaved();
    else if (command.type === "cancel") {
      this.#onSaved();
      this.#cancelled.abort();
      this.#onPermit();
    }
  }

  async converse(): Promise<AttemptEnd> {
    await undefined;
    const own: any[] = ownLinesOf(this.#spec.earlier);
    this.#lastReply = own.findLast(({ role }) => role === "assistant");
    if (own.length === 0) this.#store({ role: "user", content: this.#spec.prompt });
    this.#heard.push(...own.filter(({ mark }) => mark.steers).map(({ content }) => content));
    if (own.at(-1)?.answer) return { answer: own.at(-1).answer, observations: [] };
    for (let turn = own.filter(({ role }) => role === "assistant").length + 1; ; turn++) {
      const reply = await this.#takeTurn(turn);
      if (!reply || reply.end) return reply?.end ?? {};
      if (reply.tool) {
        if (!reply.isRead) await this.#save(reply.hasWritten);
        this.#emit({ type: "activity", text: "read" });
        await Promise.race([reply.tool, aborted(this.#cancelled.signal)]);
      } else if (this.#unheard.length === 0) {
        return { answer: { value: "value" in reply ? reply.value : this.#spec.prompt }, observations: [] };
      }
      for (const content of this.#unheard) this.#store({ role: "user", content }, { steers: 1 });
      this.#heard.push(...this.#unheard.splice(0));
    }
  }

  #store(message: any, mark: object = {}): void {
    if (message.role === "assistant") this.#lastReply = message;
    if (this.#spec.storesTurns)
      this.#emit({ type: "transcript", message: { ...message, mark: { id: ++this.#lineId, ...mark } } });
  }

  async #save(withFiles = false): Promise<void> {
    if (!this.#spec.storesTurns || this.#cancelled.signal.aborted) return;
    await new Promise<void>((go) => {
      this.#onSaved = go;
      this.#emit({ type: "save", withFiles });
    });
  }

  /** Undefined if the attempt was cancelled. */
  async #takeTurn(turn: number): Promise<Reply | undefined> {
    for (let tries = 1; ; ) {
      const permit = await this.#askForPermit(turn);
      if (!permit) return undefined;
      const { maxOutput, isProbe = false, tier, batchReply } = permit;
      if (tier === "batch") {
        this.#emit(writtenForBatch(this.#spec, turn, maxOutput));
        return void (await aborted(this.#cancelled.signal));
      }
      const reply = batchReply ? replyIn(batchReply) : await this.#exchange({ turn, tries, maxOutput, isProbe, tier });
      if (reply.end) return reply;
      const fault = reply.fault && { message: reply.fault.cause, ...reply.fault };
      const isFree = fault || this.#cancelled.signal.aborted;
      const base = isFree ? {} : isProbe ? { input: 1, output: 1 } : DEFAULT_TOKENS;
      const { usage, wasCut } = usageOf(reply.usage, maxOutput, base);
      const { isDiscounted } = reply;
      if (isDiscounted) usage.costUsd /= 2;
      const wasBatched = Boolean(batchReply) || undefined;
      const answer = reply.tool ? undefined : { value: "value" in reply ? reply.value : this.#spec.prompt };
      if (!isFree && !isProbe && !wasCut)
        this.#store(
          { role: "assistant", content: [], answer, wasBatched, usage },
          { purpose: "turn", needsFiles: reply.hasWritten },
        );
      const { unreportedOutput } = reply;
      const told = unreportedOutput === undefined ? usage : NO_USAGE;
      this.#emit({ type: "reply", usage: told, fault, wasCut, unreportedOutput, isDiscounted });
      if (this.#cancelled.signal.aborted) return undefined;
      if (isProbe) continue;
      if (!fault && !wasCut) return reply;
      tries++;
    }
  }

  /** As with a real host, nothing happens inside the call that caused it. */
  async #askForPermit(turn: number): Promise<PermitCommand | undefined> {
    await nextTick();
    if (this.#cancelled.signal.aborted) return undefined;
    const inputTokens = this.#executor.estimateInput(this.#spec, turn);
    const permit = await new Promise<PermitCommand | undefined>((resolve) => {
      this.#onPermit = resolve;
      const batching = this.#spec.mayBatch && batchingOf(this.#spec, turn, this.#heard, inputTokens, this.#lastReply);
      this.#emit({ type: "request", purpose: "turn", inputTokens, batching });
    });
    return this.#cancelled.signal.aborted ? undefined : permit;
  }

  async #exchange(about: Pick<Request, "turn" | "tries" | "maxOutput" | "isProbe" | "tier">): Promise<Reply> {
    const executor = this.#executor;
    this.#interrupted = new AbortController();
    const signal = AbortSignal.any([this.#interrupted.signal, this.#cancelled.signal]);
    const spec = this.#spec;
    const forked = spec.earlier?.lines.slice(0, spec.earlier.ownFrom) ?? [];
    const before = forked.filter(({ role }) => role === "user").map(({ content }) => content as string);
    const request = {
      ...about,
      prompt: spec.prompt,
      spec,
      before,
      steering: [...this.#heard],
      signal,
      emit: this.#emit,
    };
    executor.requests.push(request);
    executor.peakInFlight = Math.max(executor.peakInFlight, ++executor.inFlight);
    try {
      const [given] = await Promise.all([Promise.race([executor.provider(request), aborted(signal)]), nextTick()]);
      if (this.#interrupted.signal.aborted) return { fault: { cause: "stalled" } };
      return typeof given === "string" ? { value: given } : (given ?? {});
    } finally {
      executor.inFlight--;
    }
  }
}

export class MemoryExecutor implements AgentExecutor {
  provider: Provider = () => undefined;
  /** What a request says that its input will be, before it is permitted. */
  estimateInput: (spec: AttemptSpec, turn: number) => number = () => DEFAULT_TOKENS.input;
  readonly attempts: AttemptSpec[] = [];
  /** Every request that was sent, in order. */
  readonly requests: Request[] = [];
  agentDir = "";
  inFlight = 0;
  peakInFlight = 0;
  /** If set, attempts queue for so many workers, as on a cluster. */
  workers: number | undefined;
  readonly #queue: (() => void)[] = [];
  #taken = 0;

  warm(): void {}

  start(spec: AttemptSpec, onEvent: (event: AttemptEvent) => void): Attempt {
    // A script's own command really runs.
    if (spec.command) return startCommand(spec, { agentDir: this.agentDir }, onEvent);
    const attempt = new MemoryAttempt(this, spec, onEvent);
    this.attempts.push(spec);
    // A provider that throws, as from an assertion, is an unhandled rejection, and so fails the test.
    const ended = this.workers ? this.#onWorker(attempt, this.workers, onEvent) : attempt.converse();
    void ended.then((end) => onEvent({ type: "ended", ...end }));
    return attempt;
  }

  async #onWorker(attempt: MemoryAttempt, workers: number, emit: (event: AttemptEvent) => void): Promise<AttemptEnd> {
    await undefined;
    emit({ type: "queued" });
    if (++this.#taken > workers) await new Promise<void>((go) => this.#queue.push(go));
    emit({ type: "taken", worker: "worker" });
    const end = await attempt.converse();
    this.#taken--;
    this.#queue.shift()?.();
    return end;
  }
}
