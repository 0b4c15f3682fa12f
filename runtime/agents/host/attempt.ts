import type { AssistantMessage, ToolResultMessage } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { type Lacking, withAllowed } from "../../../policy/lacking.ts";
import { failureOf, WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { headline } from "../../common/text.ts";
import { pathFrom } from "../../workspace/names.ts";
import { authorityOf } from "../authority.ts";
import type { AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec, GateVerdict } from "../executor.ts";
import type { Shell } from "../shell/shell.ts";
import { Observer } from "../tools/observer.ts";
import { unreadableFileIn } from "../tools/text-files.ts";
import { createTools } from "../tools/toolset.ts";
import { ownLinesOf } from "../turns.ts";
import { answerIn } from "./answer-text.ts";
import { type BatchedReply, digestOf, sizesOf } from "./batched-request.ts";
import { borrowedToolsOf, pulseForBorrowedTools, startBorrowedTools, stopBorrowedTools } from "./borrowed-tools.ts";
import { ContextWindow } from "./context-window.ts";
import { Conversation } from "./conversation.ts";
import type { Request } from "./exchange.ts";
import { KnownPath } from "./known-path.ts";
import { missingProgramIn } from "./pi-workarounds.ts";
import { Requests } from "./requests.ts";
import { messageIn, restore } from "./restore.ts";
import type { SessionSource } from "./session.ts";
import { ToolCalls } from "./tool-calls.ts";
import { TurnLog } from "./turn-log.ts";

const loadStructured = lazy(() => import("./structured.ts"));
const loadShell = lazy(() => Promise.all([import("../shell/shell.ts"), import("../shell/bash-tool.ts")]));

const GATE_ROUNDS = 3;
const GATE_OUTPUT_KEPT = 2000;

function describeToolCall(tool: string, input: Record<string, unknown> | undefined): string {
  const subject = [input?.command, input?.pattern, input?.url, input?.path].filter((part) => typeof part === "string");
  return headline([tool, ...subject].join(" "), 120);
}

/** Only the session counts how many replies in a row were empty. */
const needsItsSession = (reply: BatchedReply) =>
  !reply.wasBatched || (reply.stopReason === "stop" && !answerIn(reply).trim());

/** One agent, from its prompt to its `ended` event. */
export class HostedAttempt {
  readonly #spec: AttemptSpec;
  readonly #source: SessionSource;
  readonly #emit: (event: AttemptEvent) => void;
  readonly #requests: Requests;
  readonly #observer: Observer;
  readonly #cancelled = new AbortController();
  readonly #conversation: Conversation;
  readonly #path: KnownPath;
  readonly #ids = new WeakMap<object, number>();
  readonly #log: TurnLog;
  /** No map, as some servers give all calls one id. */
  readonly #runningTools: { id: string; text: string }[] = [];
  /** The calls that only pass pi's loop again, and so are no activity. */
  #storedResults = new Set<string>();
  readonly #warnings = new Set<string>();
  /** Until the session has been given it. */
  #storedReply: AssistantMessage | undefined;
  #shell: Shell | undefined;
  #session: AgentSession | undefined;
  #stopPulsing: (() => void) | undefined;
  #lastGate: AttemptEnd["gate"];
  #onGateNoted: (note?: string) => void = () => {};
  #lastPulse = performance.now();
  /** It would lose something if it left its session for a batch: a warm cache, or what its commands have made. */
  #mustStay: boolean;

  constructor(spec: AttemptSpec, source: SessionSource, emit: (event: AttemptEvent) => void) {
    this.#spec = { ...spec, borrowed: borrowedToolsOf(spec) };
    this.#source = source;
    this.#emit = emit;
    this.#observer = new Observer(this.#spec);
    this.#conversation = new Conversation(spec, this.#cancelled.signal);
    this.#path = new KnownPath(spec);
    this.#log = new TurnLog({
      spec,
      worktree: this.#path.known,
      ids: this.#ids,
      conversation: this.#conversation,
      cancelled: this.#cancelled.signal,
      emit,
    });
    const lastReply = ownLinesOf(spec.earlier).findLast(({ role }) => role === "assistant");
    this.#mustStay = lastReply !== undefined && needsItsSession(messageIn(lastReply));
    this.#requests = new Requests({
      silenceLimits: { pulseMs: spec.pulseMs, stallMs: spec.stallMs },
      maxThinking: lastReply?.mark.maxThinking,
      exchange: source.exchange,
      emit,
      pulse: () => this.#pulse(),
      batchingOf: spec.mayBatch
        ? (request) => ({ digest: this.#mustStay ? undefined : digestOf(request, spec), ...sizesOf(request) })
        : undefined,
      storedReplyTo: (request) => (this.#isCompaction(request) ? undefined : this.#takeStoredReply()),
      purposeOf: (request) =>
        this.#storedReply ? undefined : this.#conversation.purposeOf(this.#isCompaction(request)),
      replied: (reply, { purpose, isWhole, maxThinking }) => {
        if (purpose === "compaction") return emit({ type: "transcript", message: { ...reply, role: "compaction" } });
        if (isWhole) this.#mustStay ||= needsItsSession(reply);
        if (isWhole) this.#log.addReply(reply, { purpose, maxThinking });
        else emit({ type: "transcript", message: reply });
        this.#conversation.noteReply(reply);
      },
    });
  }

  async run(): Promise<void> {
    let end: AttemptEnd;
    try {
      end = await this.#work(await this.#open());
    } catch (error) {
      end = { failure: failureOf(error) };
    }
    await this.#close();
    const report = this.#path.toReal(this.#conversation.report(end));
    const warnings = this.#warnings.size > 0 ? [...this.#warnings] : undefined;
    this.#emit({ type: "ended", ...report, gate: this.#lastGate, warnings, observations: this.#observer.observations });
  }

  obey(command: AttemptCommand): void {
    if (command.type === "permit") this.#requests.permit(command);
    else if (command.type === "interrupt") this.#requests.interrupt();
    else if (command.type === "steer") this.#conversation.steer(command.text);
    else if (command.type === "allow") this.#allow(command);
    else if (command.type === "saved") this.#log.noteSaved();
    else if (command.type === "gate_noted") this.#onGateNoted(command.note);
    else {
      this.#cancelled.abort();
      this.#onGateNoted();
      this.#stopPulsing?.();
      this.#shell?.close();
      this.#requests.cancel();
      void this.#session?.abort();
    }
  }

  #allow(more: Lacking): void {
    if (this.#shell) this.#shell.rule = withAllowed(this.#shell.rule, more);
    else if (this.#spec.shell) this.#spec.shell = withAllowed(this.#spec.shell, more);
  }

  async #open(): Promise<AgentSession> {
    const spec = this.#spec;
    const { agentDir } = this.#source;
    const authority = authorityOf(spec, agentDir);
    const plain = spec.tools.filter((tool) => tool !== "bash" && !Object.hasOwn(spec.borrowed, tool));
    const bash: ToolDefinition[] = [];
    if (spec.shell) {
      const [{ Shell }, { createBashTool }] = await loadShell();
      const heartbeat = { everyMs: spec.pulseMs, beat: () => this.#emit({ type: "activity" }) };
      const onTail = (tail: string) => this.#emit({ type: "activity", tail });
      this.#shell = new Shell({ rule: spec.shell, authority, worktree: spec.worktree, agentDir, heartbeat, onTail });
      authority.outputs = this.#shell.outputs;
      if (spec.tools.includes("bash")) bash.push(createBashTool(this.#shell, authority));
    }
    const own = [...(await createTools({ ...authority, tools: plain })), ...bash];
    const tools = own.map((tool) => this.#observer.watch(tool));
    if (spec.schema !== undefined) {
      const structured = new (await loadStructured()).StructuredOutput(spec.schema);
      this.#conversation.answerThrough(structured);
      tools.push(structured.tool);
    }
    const names = [...tools.map(({ name }) => name), ...Object.keys(spec.borrowed)];
    const { manager, openTurn, ownTurns, task } = restore(spec.earlier, authority.cwd, this.#ids);
    this.#log.task.push(...task);
    this.#storedReply = openTurn?.reply;
    this.#storedResults = new Set(
      openTurn?.results.values().map((line) => messageIn<ToolResultMessage>(line).toolCallId),
    );
    const session = await this.#source.open(spec, { ...authority, tools: names }, tools, manager);
    this.#session = session;
    session.agent.streamFunction = this.#requests.wrap(session.agent.streamFunction);
    session.subscribe((event) => this.#watch(event));
    const window = new ContextWindow(session, this.#log, (warning) => this.#warnings.add(warning));
    this.#conversation.follow(session, window, ownTurns);
    this.#log.follow(session);
    this.#path.translateTools(session);
    new ToolCalls(spec, this.#log, this.#observer, this.#cancelled.signal).follow(session, openTurn);
    this.#stopPulsing = pulseForBorrowedTools(session, spec, () => this.#emit({ type: "activity" }));
    await startBorrowedTools(session, spec.borrowed, this.#cancelled.signal);
    return session;
  }

  /** The agent works until it answers. It works on if its gate then fails, or if a person's message has come since. */
  async #work(session: AgentSession): Promise<AttemptEnd> {
    const { gate, prompt, earlier } = this.#spec;
    const conversation = this.#conversation;
    let end = await conversation.ask(session, ownLinesOf(earlier).length > 0 ? undefined : prompt);
    while (end.answer) {
      const result = gate === undefined ? undefined : await this.#runGate(gate);
      if (result && this.#cancelled.signal.aborted) return {};
      if (gate !== undefined && result) {
        const output = result.output.slice(-GATE_OUTPUT_KEPT).toWellFormed();
        this.#lastGate = { command: gate, passed: result.passed, output, earlierFailures: conversation.gateRounds };
      }
      if (result && !result.passed) {
        const note = result.note ? ` ${result.note}` : "";
        if (++conversation.gateRounds > GATE_ROUNDS) {
          const message = `"${gate}" still fails after ${GATE_ROUNDS} rounds${note ? `.${note}` : ":"}\n${result.output.slice(-GATE_OUTPUT_KEPT)}`;
          return { failure: { kind: "gate", message } };
        }
        const feedback = `Your work must pass \`${gate}\`, and it does not.${note} Fix the cause, then answer again.`;
        await this.#log.save({ withFiles: true });
        end = await conversation.askAgain(session, `${feedback}\n\n${this.#path.toKnown(result.output)}`);
      } else {
        const steered = await conversation.askAboutSteering(session);
        if (!steered) break;
        end = steered;
      }
    }
    return end;
  }

  #isCompaction([, , options]: Request): boolean {
    return options?.sessionId !== this.#session?.sessionId;
  }

  #takeStoredReply(): AssistantMessage | undefined {
    const reply = this.#storedReply;
    this.#storedReply = undefined;
    if (reply) this.#conversation.noteReply(reply);
    return reply;
  }

  async #runGate(gate: string): Promise<GateVerdict & { note: string | undefined }> {
    if (!this.#shell) throw new WorkflowError("policy_denied", "gate needs the shell permission.");
    const text = headline(`gate ${gate}`, 120);
    this.#mustStay = true;
    this.#emit({ type: "activity", text });
    await this.#tellOfGate(undefined);
    const { rule } = this.#shell;
    const { lacking: _, ...verdict } = await this.#shell.runGate(gate, this.#cancelled.signal);
    this.#emit({ type: "activity", text, hasEnded: true });
    const note = await this.#tellOfGate(verdict);
    // A person has allowed what it lacked, so the agent has nothing to fix yet.
    return verdict.passed || this.#shell.rule === rule ? { ...verdict, note } : this.#runGate(gate);
  }

  async #tellOfGate(verdict: GateVerdict | undefined): Promise<string | undefined> {
    if (!this.#spec.worktree || this.#cancelled.signal.aborted) return undefined;
    return new Promise((resolve) => {
      this.#onGateNoted = resolve;
      this.#emit({ type: "gate", verdict });
    });
  }

  async #close(): Promise<void> {
    try {
      this.#stopPulsing?.();
      this.#shell?.close();
      if (this.#session) await stopBorrowedTools(this.#session, this.#spec.borrowed);
      if (this.#session) this.#source.close(this.#session);
    } catch (error) {
      console.error(error);
    }
  }

  #watch(event: AgentSessionEvent): void {
    if (event.type === "tool_execution_start") {
      if (this.#storedResults.delete(event.toolCallId)) return;
      const text = describeToolCall(event.toolName, event.args);
      this.#mustStay ||= event.toolName === "bash" || Object.hasOwn(this.#spec.borrowed, event.toolName);
      this.#runningTools.push({ id: event.toolCallId, text });
      this.#emit({ type: "activity", text });
    } else if (event.type === "tool_execution_update") {
      this.#pulse();
    } else if (event.type === "tool_execution_end") {
      const at = this.#runningTools.findIndex(({ id }) => id === event.toolCallId);
      if (at >= 0) this.#emit({ type: "activity", text: this.#runningTools.splice(at, 1)[0]?.text, hasEnded: true });
      if (!event.isError) return;
      // The agent answers all the same, so nobody else would learn that it could not search.
      const program = missingProgramIn(event.result);
      if (program) this.#warnings.add(`Agents could not use ${event.toolName}: ${program} is not installed.`);
      const file = unreadableFileIn(event.result);
      if (file)
        this.#warnings.add(`Agents could not read ${pathFrom(this.#spec.root, file)}: it is binary or UTF-16 text.`);
    }
  }

  #pulse(): void {
    const now = performance.now();
    if (now - this.#lastPulse < this.#spec.pulseMs) return;
    this.#lastPulse = now;
    this.#emit({ type: "activity" });
  }
}
