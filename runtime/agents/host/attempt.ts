import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { type Failure, failureOf, WorkflowError } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import { headline } from "../../common/text.ts";
import type { AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec, EventOf } from "../executor.ts";
import type { Shell } from "../shell/shell.ts";
import { Observer } from "../tools/observer.ts";
import { createTools } from "../tools/toolset.ts";
import { borrowedToolsOf, startBorrowedTools, stopBorrowedTools } from "./borrowed-tools.ts";
import { Requests, textOf } from "./requests.ts";
import type { Services } from "./services.ts";
import { authorityOf, openSession } from "./session.ts";
import type { StructuredOutput } from "./structured.ts";

const loadStructured = lazy(() => import("./structured.ts"));
const loadShell = lazy(() => import("../shell/shell.ts"));

const GATE_ROUNDS = 3;
/** pi has a cut-off tool call made again without end, and each try costs the most that a reply can. */
const MAX_CUTS_IN_A_ROW = 3;
const AS_WRITTEN = { expandPromptTemplates: false };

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
  /** Steering that the session has not been given yet. */
  readonly #steering: string[] = [];
  readonly #cancelled = new AbortController();
  #shell: Shell | undefined;
  #session: AgentSession | undefined;
  #structured: StructuredOutput | undefined;
  #lastReply: AssistantMessage | undefined;
  #lastText = "";
  /** The last reply called no tool, so compacting now would only cost money. */
  #hasStopped = false;
  #owesGate = false;
  #cutsInARow = 0;
  #lastPulse = performance.now();

  constructor(spec: AttemptSpec, services: Services, emit: (event: AttemptEvent) => void) {
    this.#spec = { ...spec, borrowed: borrowedToolsOf(spec) };
    this.#services = services;
    this.#emit = emit;
    this.#observer = new Observer(this.#spec);
    this.#requests = new Requests({
      isMetered: spec.isMetered,
      patience: spec,
      emit,
      pulse: () => this.#pulse(),
      purposeOf: ([, , options]) => this.#purposeOf(options?.sessionId !== this.#session?.sessionId),
      replied: (reply, purpose) => this.#noteReply(reply, purpose),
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
    const unfinished = end.answer
      ? {}
      : { partial: this.#lastText || undefined, lastValue: this.#structured?.lastValue };
    this.#emit({ type: "ended", ...end, ...unfinished, observations: this.#observer.observations });
  }

  obey(command: AttemptCommand): void {
    if (command.type === "permit") this.#requests.permit(command);
    else if (command.type === "interrupt") this.#requests.interrupt();
    else if (command.type === "steer") this.#steering.push(command.text);
    else {
      this.#cancelled.abort();
      this.#shell?.close();
      this.#requests.cancel();
      void this.#session?.abort();
    }
  }

  /** No further request could change how the attempt ends. */
  get #isSettled(): boolean {
    return this.#structured?.isSettled || this.#cutsInARow >= MAX_CUTS_IN_A_ROW;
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
      this.#structured = new (await loadStructured()).StructuredOutput(spec.schema);
      tools.push(this.#structured.tool);
    }
    const names = [...tools.map(({ name }) => name), ...Object.keys(spec.borrowed)];
    const session = await openSession(spec, { ...authority, tools: names }, tools, this.#services);
    this.#session = session;
    session.agent.streamFunction = this.#requests.wrap(session.agent.streamFunction);
    session.subscribe((event) => this.#watch(event));
    await startBorrowedTools(session, spec.borrowed, this.#cancelled.signal);
    return session;
  }

  async #converse(session: AgentSession, opening: string): Promise<void> {
    const { signal } = this.#cancelled;
    let message: string | undefined = opening;
    while (message !== undefined && !signal.aborted) {
      this.#hasStopped = false;
      await session.prompt(message, AS_WRITTEN);
      if (this.#isSettled || this.#lastReply?.stopReason === "error" || signal.aborted) return;
      message = this.#steering.splice(0).join("\n\n") || this.#structured?.rejectProse();
      if (this.#structured?.isSettled) return;
    }
  }

  /** The agent works until it answers. If its gate then fails, it is told so and works on. */
  async #work(session: AgentSession): Promise<AttemptEnd> {
    const { gate, prompt } = this.#spec;
    await this.#converse(session, prompt);
    for (let round = 1; ; round++) {
      const end = this.#verdict();
      if (gate === undefined || !end.answer) return end;
      if (!this.#shell) throw new WorkflowError("policy_denied", "gate needs the shell permission.");
      this.#emit({ type: "activity", text: headline(`gate ${gate}`, 120) });
      const { passed, output } = await this.#shell.runGate(gate, this.#cancelled.signal);
      if (this.#cancelled.signal.aborted) return {};
      if (passed) return end;
      if (round > GATE_ROUNDS)
        return {
          failure: {
            kind: "gate",
            message: `"${gate}" still fails after ${GATE_ROUNDS} rounds:\n${output.slice(-2000)}`,
          },
        };
      if (this.#structured) this.#structured.accepted = undefined;
      this.#owesGate = true;
      await this.#converse(
        session,
        `Your work must pass \`${gate}\`, and it does not. Mend the cause, then answer again.\n\n${output}`,
      );
    }
  }

  async #close(): Promise<void> {
    try {
      this.#shell?.close();
      if (this.#session) await stopBorrowedTools(this.#session, this.#spec.borrowed);
      this.#session?.dispose();
    } catch (error) {
      console.error(error);
    }
  }

  #verdict(): AttemptEnd {
    const failed = (kind: Failure["kind"], message: string) => ({ failure: { kind, message } });
    const reply = this.#lastReply;
    if (this.#structured?.accepted) return { answer: this.#structured.accepted };
    if (this.#cancelled.signal.aborted || !reply) return {};
    if (reply.stopReason === "error") return failed("provider", reply.errorMessage ?? "The request failed.");
    if (reply.stopReason === "length") {
      return failed("output_limit", "The answer was cut off at the model's output limit. Ask for less in one call.");
    }
    if (this.#structured) return failed("schema", this.#structured.failureMessage);
    const text = textOf(reply);
    return text.trim() ? { answer: { value: text } } : failed("empty_answer", "The agent ended without an answer.");
  }

  #purposeOf(isCompaction: boolean): EventOf<"request">["purpose"] | undefined {
    const structured = this.#structured;
    if (this.#isSettled) return undefined;
    if (isCompaction) return this.#hasStopped ? undefined : "compaction";
    const isFeedback = this.#owesGate || structured?.owesCorrection;
    this.#owesGate = false;
    if (structured) structured.owesCorrection = false;
    return isFeedback ? "feedback" : "turn";
  }

  #noteReply(reply: AssistantMessage, purpose: string): void {
    this.#emit({ type: "transcript", message: purpose === "compaction" ? { ...reply, role: "compaction" } : reply });
    if (purpose === "compaction") return;
    this.#lastReply = reply;
    this.#lastText = textOf(reply) || this.#lastText;
    this.#hasStopped = reply.stopReason === "stop";
    if (reply.stopReason === "length") this.#cutsInARow++;
    else if (reply.stopReason === "stop" || reply.stopReason === "toolUse") this.#cutsInARow = 0;
    for (const text of this.#steering.splice(0)) {
      this.#session?.agent.steer({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() });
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
