// Stores each tool's result as it comes, and keeps a turn that was cut off from repeating what it had done.
import type { AgentEvent, AgentTool } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { isReadOnly, needOf } from "../../../policy/tools.ts";
import type { AttemptSpec } from "../executor.ts";
import type { Observer } from "../tools/observer.ts";
import { messageIn, type OpenTurn, toolCallsOf } from "./restore.ts";
import type { TurnLog } from "./turn-log.ts";

const UNKNOWN_END =
  "This call was interrupted, and its result is lost. It may have run in full, in part or not at all.";
const IN_A_WORKTREE = "The project's files may lack its changes.";
const CHECK_FIRST = "Check what it has done before you repeat it.";

type Result = Pick<ToolResultMessage, "role" | "toolCallId" | "toolName" | "content" | "isError" | "timestamp">;

interface Turn {
  id: number | undefined;
  calls: ToolCall[];
  /** Set if it began in an earlier attempt. */
  earlier: OpenTurn | undefined;
  /** How many calls pi has begun to prepare, and how many results it has passed on. It does both in order. */
  begun: number;
  passedOn: number;
  /** Results wait for the edits that are under way, so that the stored files hold just the edits that have results. */
  editing: number;
  waiting: Map<number, Result>;
}

const editsFiles = (tool: string) => needOf(tool) === "write";

/** Some servers give all calls one id. Their results can be told apart only when all are there. */
const hasDistinctIds = ({ calls }: Turn) => new Set(calls.map(({ id }) => id)).size === calls.length;

export class ToolCalls {
  readonly #spec: AttemptSpec;
  readonly #log: TurnLog;
  readonly #observer: Observer;
  readonly #cancelled: AbortSignal;
  #turn: Turn | undefined;

  constructor(spec: AttemptSpec, log: TurnLog, observer: Observer, cancelled: AbortSignal) {
    this.#spec = spec;
    this.#log = log;
    this.#observer = observer;
    this.#cancelled = cancelled;
  }

  /** The agent awaits its listeners, which the session does not. */
  follow({ agent }: AgentSession, openTurn: OpenTurn | undefined): void {
    agent.subscribe((event) => this.#watch(event, openTurn));
    const check = agent.beforeToolCall;
    agent.beforeToolCall = async (context, signal) => {
      const reason = this.#whyNotAgain(context.toolCall.name, agent.state.tools);
      return reason ? { block: true, reason } : check?.(context, signal);
    };
  }

  /** The tool that takes the answer is not among the spec's. It has no effect, and has to see its arguments again. */
  #isTool(name: string): boolean {
    return this.#spec.tools.includes(name);
  }

  #hasEffects(name: string): boolean {
    return this.#isTool(name) && !isReadOnly(name);
  }

  #whyNotAgain(tool: string, tools: AgentTool[]): string | undefined {
    const turn = this.#turn;
    if (!turn?.earlier || !this.#isTool(tool)) return undefined;
    const { results } = turn.earlier;
    if (results.has(turn.begun - 1)) return "It has a stored result.";
    // In a worktree, the files have gone back to before any edit that has no result.
    const { worktree } = this.#spec;
    if (isReadOnly(tool) || (worktree && editsFiles(tool))) return undefined;
    // Where calls go in turn, none begins before the effects of those before it are stored.
    const goInTurn = turn.calls.some(
      (call) => tools.find(({ name }) => name === call.name)?.executionMode === "sequential",
    );
    const before = turn.calls.slice(0, turn.begun - 1);
    if (goInTurn && before.some(({ name }, at) => this.#hasEffects(name) && !results.has(at))) return undefined;
    this.#observer.observations = undefined;
    return [UNKNOWN_END, worktree && IN_A_WORKTREE, CHECK_FIRST].filter(Boolean).join(" ");
  }

  async #watch(event: AgentEvent, openTurn: OpenTurn | undefined): Promise<void> {
    if (event.type === "message_end" && event.message.role === "assistant") return this.#begin(event.message, openTurn);
    const turn = this.#turn;
    if (!turn) return;
    if (event.type === "tool_execution_start") {
      turn.begun++;
      if (editsFiles(event.toolName)) turn.editing++;
    } else if (event.type === "tool_execution_end") {
      const { toolCallId, toolName, result, isError } = event;
      if (editsFiles(toolName)) turn.editing--;
      if (!hasDistinctIds(turn)) return;
      const content = result.content ?? [];
      const call = turn.calls.findIndex(({ id }) => id === toolCallId);
      turn.waiting.set(call, { role: "toolResult", toolCallId, toolName, content, isError, timestamp: Date.now() });
      if (turn.editing === 0) await this.#store(turn);
    } else if (event.type === "message_start" && event.message.role === "toolResult") {
      const stored = turn.earlier?.results.get(turn.passedOn++);
      if (stored) Object.assign(event.message, messageIn(stored));
    } else if (event.type === "turn_end" && !hasDistinctIds(turn)) {
      for (const [call, { role, toolCallId, toolName, content, isError, timestamp }] of event.toolResults.entries())
        turn.waiting.set(call, { role, toolCallId, toolName, content, isError, timestamp });
      await this.#store(turn);
    }
  }

  async #begin(reply: AssistantMessage, openTurn: OpenTurn | undefined): Promise<void> {
    const calls = toolCallsOf(reply);
    const id = this.#log.idOf(reply);
    const earlier = reply === openTurn?.reply ? openTurn : undefined;
    this.#turn = { id, calls, earlier, begun: 0, passedOn: 0, editing: 0, waiting: new Map() };
    // A read can be made again, so it need not wait.
    if (id !== undefined && calls.some(({ name }) => this.#hasEffects(name))) await this.#log.save();
  }

  /** What a tool says once it has been cancelled is no result. */
  async #store({ id: reply, earlier, waiting }: Turn): Promise<void> {
    const results = [...waiting].filter(([call]) => !earlier?.results.has(call));
    waiting.clear();
    if (this.#cancelled.aborted) return;
    const hadEffects = results.some(([, { toolName }]) => this.#hasEffects(toolName));
    const withFiles = hadEffects && this.#spec.workspace?.isWriter === true;
    for (const [call, result] of results)
      this.#log.add(result, { reply, call, seen: this.#observer.takeNews(), needsFiles: withFiles || undefined });
    if (hadEffects) await this.#log.save({ withFiles });
  }
}
