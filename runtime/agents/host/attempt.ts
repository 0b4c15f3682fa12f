import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { failureOf, WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { headline } from "../../common/text.ts";
import type { AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec } from "../executor.ts";
import type { Shell } from "../shell/shell.ts";
import { Observer } from "../tools/observer.ts";
import { createTools } from "../tools/toolset.ts";
import { borrowedToolsOf, pulseForBorrowedTools, startBorrowedTools, stopBorrowedTools } from "./borrowed-tools.ts";
import { Conversation } from "./conversation.ts";
import { Requests } from "./requests.ts";
import type { Services } from "./services.ts";
import { authorityOf, openSession } from "./session.ts";

const loadStructured = lazy(() => import("./structured.ts"));
const loadShell = lazy(() => import("../shell/shell.ts"));

const GATE_ROUNDS = 3;

function describeToolCall(tool: string, input: Record<string, unknown> | undefined): string {
  const subject = [input?.command, input?.pattern, input?.url, input?.path].filter((part) => typeof part === "string");
  return headline([tool, ...subject].join(" "), 120);
}

/** One agent, from its prompt to its `ended` event. */
export class HostedAttempt {
  readonly #spec: AttemptSpec;
  readonly #services: Services;
  readonly #emit: (event: AttemptEvent) => void;
  readonly #requests: Requests;
  readonly #observer: Observer;
  readonly #cancelled = new AbortController();
  readonly #conversation: Conversation;
  #shell: Shell | undefined;
  #session: AgentSession | undefined;
  #stopPulsing: (() => void) | undefined;
  #lastPulse = performance.now();

  constructor(spec: AttemptSpec, services: Services, emit: (event: AttemptEvent) => void) {
    this.#spec = { ...spec, borrowed: borrowedToolsOf(spec) };
    this.#services = services;
    this.#emit = emit;
    this.#observer = new Observer(this.#spec);
    this.#conversation = new Conversation(spec, this.#cancelled.signal);
    this.#requests = new Requests({
      isMetered: spec.isMetered,
      patience: { pulseMs: spec.pulseMs, stallMs: spec.stallMs },
      exchange: services.relay.exchange,
      emit,
      pulse: () => this.#pulse(),
      purposeOf: ([, , options]) => this.#conversation.purposeOf(options?.sessionId !== this.#session?.sessionId),
      replied: (reply, purpose) => {
        const isCompaction = purpose === "compaction";
        emit({ type: "transcript", message: isCompaction ? { ...reply, role: "compaction" } : reply });
        if (!isCompaction) this.#conversation.noteReply(reply);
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
    this.#emit({ type: "ended", ...this.#conversation.report(end), observations: this.#observer.observations });
  }

  obey(command: AttemptCommand): void {
    if (command.type === "permit") this.#requests.permit(command);
    else if (command.type === "interrupt") this.#requests.interrupt();
    else if (command.type === "steer") this.#conversation.steer(command.text);
    else {
      this.#cancelled.abort();
      this.#stopPulsing?.();
      this.#shell?.close();
      this.#requests.cancel();
      void this.#session?.abort();
    }
  }

  async #open(): Promise<AgentSession> {
    const spec = this.#spec;
    const { agentDir, providerConfigs } = this.#services;
    const authority = authorityOf(spec, agentDir);
    const plain = spec.tools.filter((tool) => tool !== "bash" && !Object.hasOwn(spec.borrowed, tool));
    const own = await createTools({ ...authority, tools: plain });
    if (spec.shell) {
      const setup = {
        rule: spec.shell,
        workTree: spec.worktree?.top ?? spec.root,
        pulseMs: spec.pulseMs,
        pulse: () => this.#emit({ type: "activity" }),
      };
      this.#shell = await (await loadShell()).Shell.open({ ...setup, authority, agentDir, providerConfigs });
      if (spec.tools.includes("bash")) own.push(this.#shell.createTool());
    }
    const tools = own.map((tool) => this.#observer.watch(tool));
    if (spec.schema !== undefined) {
      const structured = new (await loadStructured()).StructuredOutput(spec.schema);
      this.#conversation.answerThrough(structured);
      tools.push(structured.tool);
    }
    const names = [...tools.map(({ name }) => name), ...Object.keys(spec.borrowed)];
    const session = await openSession(spec, { ...authority, tools: names }, tools, this.#services);
    this.#session = session;
    session.agent.streamFunction = this.#requests.wrap(session.agent.streamFunction);
    session.subscribe((event) => this.#watch(event));
    this.#conversation.follow(session);
    this.#stopPulsing = pulseForBorrowedTools(session, spec, () => this.#emit({ type: "activity" }));
    await startBorrowedTools(session, spec.borrowed, this.#cancelled.signal);
    return session;
  }

  /** The agent works until it answers. It works on if its gate then fails, or if a person's message has come since. */
  async #work(session: AgentSession): Promise<AttemptEnd> {
    const { gate, prompt } = this.#spec;
    const conversation = this.#conversation;
    let end = await conversation.ask(session, prompt);
    let rounds = 0;
    while (end.answer) {
      const result = gate === undefined ? undefined : await this.#runGate(gate);
      if (result && this.#cancelled.signal.aborted) return {};
      if (result && !result.passed) {
        if (++rounds > GATE_ROUNDS) {
          const message = `"${gate}" still fails after ${GATE_ROUNDS} rounds:\n${result.output.slice(-2000)}`;
          return { failure: { kind: "gate", message } };
        }
        const feedback = `Your work must pass \`${gate}\`, and it does not. Fix the cause, then answer again.`;
        end = await conversation.askAgain(session, `${feedback}\n\n${result.output}`);
      } else {
        const steered = await conversation.askAboutSteering(session);
        if (!steered) break;
        end = steered;
      }
    }
    return end;
  }

  #runGate(gate: string): Promise<{ passed: boolean; output: string }> {
    if (!this.#shell) throw new WorkflowError("policy_denied", "gate needs the shell permission.");
    this.#emit({ type: "activity", text: headline(`gate ${gate}`, 120) });
    return this.#shell.runGate(gate, this.#cancelled.signal);
  }

  async #close(): Promise<void> {
    try {
      this.#stopPulsing?.();
      this.#shell?.close();
      if (this.#session) await stopBorrowedTools(this.#session, this.#spec.borrowed);
      this.#session?.dispose();
    } catch (error) {
      console.error(error);
    }
  }

  #watch(event: AgentSessionEvent): void {
    if (event.type === "tool_execution_start") {
      this.#emit({ type: "activity", text: describeToolCall(event.toolName, event.args) });
    } else if (event.type === "tool_execution_update") {
      this.#pulse();
    } else if (event.type === "message_end" && (event.message.role === "user" || event.message.role === "toolResult")) {
      this.#emit({
        type: "transcript",
        message: { ...event.message, details: undefined, structuredContent: undefined },
      });
    }
  }

  #pulse(): void {
    const now = performance.now();
    if (now - this.#lastPulse < this.#spec.pulseMs) return;
    this.#lastPulse = now;
    this.#emit({ type: "activity" });
  }
}
