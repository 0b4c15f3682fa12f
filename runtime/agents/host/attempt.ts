import { resolve } from "node:path";
import type { AssistantMessage } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import { secretsOf } from "../../../policy/paths.ts";
import { type Failure, failureOf, messageOf } from "../../../policy/support/errors.ts";
import { lazy } from "../../../policy/support/lazy.ts";
import { headline } from "../../../policy/support/text.ts";
import type { AttemptCommand, AttemptEnd, AttemptEvent, AttemptSpec, EventOf } from "../executor.ts";
import { Observer } from "../tools/observer.ts";
import { createTools } from "../tools/toolset.ts";
import { Requests, textOf } from "./requests.ts";
import type { Services } from "./services.ts";
import { openSession } from "./session.ts";
import type { StructuredOutput } from "./structured.ts";

const loadStructured = lazy(() => import("./structured.ts"));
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
  #session: AgentSession | undefined;
  #structured: StructuredOutput | undefined;
  #lastReply: AssistantMessage | undefined;
  #lastText = "";
  /** The last reply called no tool, so compacting now would only cost money. */
  #hasStopped = false;
  #isCancelled = false;
  #lastPulse = 0;

  constructor(spec: AttemptSpec, services: Services, emit: (event: AttemptEvent) => void) {
    this.#spec = spec;
    this.#services = services;
    this.#emit = emit;
    this.#observer = new Observer(spec.cwd);
    this.#requests = new Requests({
      isMetered: spec.isMetered,
      emit,
      pulse: () => this.#pulse(),
      purposeOf: ([, , options]) => this.#purposeOf(options?.sessionId !== this.#session?.sessionId),
      replied: (reply, purpose) => this.#noteReply(reply, purpose),
    });
  }

  async run(): Promise<void> {
    let end: AttemptEnd;
    try {
      await this.#converse(await this.#open());
      end = this.#verdict();
    } catch (error) {
      const failure = failureOf(error, /api key|authenticat/i.test(messageOf(error)) ? "auth" : "internal");
      end = { failure };
    }
    this.#session?.dispose();
    const unfinished = end.answer
      ? {}
      : { partial: this.#lastText || undefined, lastValue: this.#structured?.lastValue };
    this.#emit({ type: "ended", ...end, ...unfinished, observations: this.#observer.observations });
  }

  obey(command: AttemptCommand): void {
    if (command.type === "permit") this.#requests.permit(command.maxOutput);
    else if (command.type === "interrupt") this.#requests.interrupt();
    else if (command.type === "steer") this.#steering.push(command.text);
    else {
      this.#isCancelled = true;
      this.#requests.cancel();
      void this.#session?.abort();
    }
  }

  async #open(): Promise<AgentSession> {
    const spec = this.#spec;
    const bounds = { root: spec.root, secrets: secretsOf(this.#services.agentDir), cwd: resolve(spec.root, spec.cwd) };
    const tools = (await createTools({ ...bounds, tools: spec.tools })).map((tool) => this.#observer.watch(tool));
    if (spec.schema !== undefined) {
      const { StructuredOutput } = await loadStructured();
      this.#structured = new StructuredOutput(spec.schema);
      tools.push(this.#structured.tool);
    }
    const session = await openSession(spec, { ...bounds, tools: tools.map(({ name }) => name) }, tools, this.#services);
    session.agent.streamFunction = this.#requests.wrap(session.agent.streamFunction);
    session.subscribe((event) => this.#watch(event));
    this.#session = session;
    return session;
  }

  async #converse(session: AgentSession): Promise<void> {
    let message: string | undefined = this.#spec.prompt;
    while (message !== undefined && !this.#isCancelled) {
      this.#hasStopped = false;
      await session.prompt(message, AS_WRITTEN);
      if (this.#structured?.isSettled || this.#lastReply?.stopReason === "error" || this.#isCancelled) return;
      message = this.#steering.splice(0).join("\n\n") || this.#structured?.rejectProse();
      if (this.#structured?.isSettled) return;
    }
  }

  #verdict(): AttemptEnd {
    const failed = (kind: Failure["kind"], message: string) => ({ failure: { kind, message } });
    const reply = this.#lastReply;
    if (this.#structured?.accepted) return { answer: this.#structured.accepted };
    if (this.#isCancelled || !reply) return {};
    if (reply.stopReason === "error") return failed("provider", reply.errorMessage ?? "The request failed.");
    if (this.#structured) return failed("schema", this.#structured.failureMessage);
    if (reply.stopReason === "length") {
      return failed("output_limit", "The answer was cut off at the model's output limit. Ask for less in one call.");
    }
    const text = textOf(reply);
    return text.trim() ? { answer: { value: text } } : failed("empty_answer", "The agent ended without an answer.");
  }

  #purposeOf(isCompaction: boolean): EventOf<"request">["purpose"] | undefined {
    const structured = this.#structured;
    if (structured?.isSettled) return undefined;
    if (isCompaction) return this.#hasStopped ? undefined : "compaction";
    if (!structured?.owesCorrection) return "turn";
    structured.owesCorrection = false;
    return "feedback";
  }

  #noteReply(reply: AssistantMessage, purpose: string): void {
    this.#emit({ type: "transcript", message: purpose === "compaction" ? { ...reply, role: "compaction" } : reply });
    if (purpose === "compaction") return;
    this.#lastReply = reply;
    this.#lastText = textOf(reply) || this.#lastText;
    this.#hasStopped = reply.stopReason === "stop";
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
