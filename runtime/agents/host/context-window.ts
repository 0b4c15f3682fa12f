// Keeps a conversation within its model's context window. pi writes the summaries, but its amounts suit only large
// windows, it keeps a turn's results however large they are, and it summarises the task with the rest.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import { type AssistantMessage, contentText, isContextOverflow, type UserMessage } from "@earendil-works/pi-ai";
import { type AgentSession, estimateTokens } from "@earendil-works/pi-coding-agent";
import { sum } from "../../common/numbers.ts";
import { bytesOf, cutResults, fairShare, type ToolTurn } from "./cut-results.ts";
import { withScaledMargin } from "./pi-workarounds.ts";
import type { TurnLog } from "./turn-log.ts";

/** Fewer than pi's four, as code and the newest tokenisers give fewer, and a turn that overflows costs a summary. */
const BYTES_PER_TOKEN = 3;
/** Of the window: what is kept free for a reply, and what of the latest turns is kept beside a summary. */
const MAX_RESERVE_SHARE = 1 / 4;
const MAX_RECENT_SHARE = 1 / 8;
/** Of what is left beside the system prompt. A task that takes more leaves the agent no room to work in. */
const MAX_TASK_SHARE = 3 / 4;
const MAX_SUMMARY_TOKENS = 2048;
/** A result of less says nothing. */
const MIN_RESULT_BYTES = 200;
/** What a result takes besides its text, with the note that it is cut. */
const RESULT_OVERHEAD_BYTES = 200;
const TASK_CUT = "\n\n[The middle of this message is cut, as it does not fit your context window.]\n\n";

export class ContextWindow {
  readonly #session: AgentSession;
  readonly #log: TurnLog;
  readonly #warn: (message: string) => void;
  /** It is lowered when the provider counts more tokens than were reckoned with. */
  #bytesPerToken = BYTES_PER_TOKEN;

  constructor(session: AgentSession, log: TurnLog, warn: (message: string) => void) {
    this.#session = session;
    this.#log = log;
    this.#warn = warn;
    if (this.#size <= 0) return;
    this.#scaleCompaction();
    const { agent } = session;
    const { streamFunction, transformContext } = agent;
    agent.streamFunction = (model, ...rest) => streamFunction(withScaledMargin(model), ...rest);
    agent.transformContext = async (messages, signal) =>
      this.#withTask((await transformContext?.(messages, signal)) ?? messages);
    session.subscribe((event) => {
      if (event.type !== "turn_end" || event.toolResults.length === 0) return;
      const sizes = event.toolResults.map(({ content }) => bytesOf(content));
      this.#fitLastTurn(event.message, sizes);
    });
  }

  /** For an overflow that pi's summary has not ended. Halves the largest results, and says whether there were any. */
  makeRoomAfter(reply: AssistantMessage): boolean {
    if (!isContextOverflow(reply)) return false;
    const turns = this.#turns();
    const largest = turns.reduce((most, { shownBytes }) => Math.max(most, ...shownBytes), 0);
    const maxBytes = Math.floor(largest / 2) - RESULT_OVERHEAD_BYTES;
    if (maxBytes < MIN_RESULT_BYTES) return false;
    this.#bytesPerToken = Math.max(1, this.#bytesPerToken / 2);
    for (const turn of turns) if (turn.shownBytes.some((bytes) => bytes > largest / 2)) this.#cut(turn, maxBytes);
    return true;
  }

  get #size(): number {
    return this.#session.model?.contextWindow ?? 0;
  }

  /** The user's `modelOverrides` still come first. */
  #scaleCompaction(): void {
    const { settingsManager } = this.#session;
    const { reserveTokens, keepRecentTokens } = settingsManager.getCompactionSettings();
    const compaction = {
      reserveTokens: Math.min(reserveTokens, Math.floor(this.#size * MAX_RESERVE_SHARE)),
      keepRecentTokens: Math.min(keepRecentTokens, Math.floor(this.#size * MAX_RECENT_SHARE)),
    };
    settingsManager.applyOverrides({ compaction });
  }

  /** The tokens that the conversation may have beside the system prompt and the tools. */
  #room(messages: AgentMessage[]): number {
    const { reserveTokens } = this.#session.settingsManager.getCompactionSettings(this.#session.model);
    const system = sum(messages.filter(({ role }) => role === "system").map(estimateTokens));
    return this.#size - Math.min(reserveTokens, this.#size * MAX_RESERVE_SHARE) - system;
  }

  /** The turns that the model still sees, each with the sizes at which it sees the results. */
  #turns(): (ToolTurn & { shownBytes: number[] })[] {
    const turns: (ToolTurn & { shownBytes: number[] })[] = [];
    for (const { sourceEntry: entry, messages } of this.#session.sessionManager.buildSessionProjection().entries) {
      const [shown] = messages;
      if (entry.type !== "message" || !shown) continue;
      if (entry.message.role === "assistant") turns.push({ reply: entry.message, results: [], shownBytes: [] });
      if (entry.message.role !== "toolResult" || shown.role !== "toolResult") continue;
      turns.at(-1)?.results.push({ entryId: entry.id, message: entry.message });
      turns.at(-1)?.shownBytes.push(bytesOf(shown.content));
    }
    return turns;
  }

  /** Earlier turns can give way to a summary. So this one is cut only if it would not fit even then. */
  #fitLastTurn(reply: AgentMessage, sizes: number[]): void {
    const room = this.#room(this.#session.messages);
    const task = Math.min(sum(this.#log.task.map(estimateTokens)), room * MAX_TASK_SHARE);
    const summary = Math.min(MAX_SUMMARY_TOKENS, (room - task) / 4);
    const bytes = (room - task - summary - estimateTokens(reply)) * this.#bytesPerToken;
    const maxBytes = Math.max(MIN_RESULT_BYTES, fairShare(sizes, bytes - sizes.length * RESULT_OVERHEAD_BYTES));
    const turn = sizes.some((size) => size > maxBytes) && this.#turns().at(-1);
    if (turn) this.#cut(turn, maxBytes);
  }

  #cut(turn: ToolTurn, maxBytes: number): void {
    cutResults(this.#session.sessionManager, turn, maxBytes);
    this.#log.addCut(turn.reply, maxBytes);
    this.#warn(`Some tool results were cut to fit ${this.#name}. The agents were told how to get the rest.`);
  }

  /** Puts what a summary has replaced of the task before that summary. If not all fits, the latest comes first. */
  #withTask(messages: AgentMessage[]): AgentMessage[] {
    const at = messages.findIndex(({ role }) => role === "compactionSummary");
    if (at < 0) return messages;
    const kept = new Set(this.#session.sessionManager.buildSessionProjection().messages);
    let left = Math.floor(this.#room(messages) * MAX_TASK_SHARE);
    const task: UserMessage[] = [];
    for (const message of this.#log.task.toReversed()) {
      const tokens = estimateTokens(message);
      if (!kept.has(message) && left > 0)
        task.unshift(tokens <= left ? message : withoutMiddle(message, left / tokens));
      if (!kept.has(message) && tokens > left)
        this.#warn(`An agent's task was too long to stay whole in ${this.#name}.`);
      left -= tokens;
    }
    return messages.toSpliced(at, 0, ...task);
  }

  get #name(): string {
    return `the context window of ${this.#session.model?.provider}/${this.#session.model?.id}`;
  }
}

/** A long prompt has its instructions at its ends, and its material between. */
function withoutMiddle({ content, timestamp }: UserMessage, share: number): UserMessage {
  const text = contentText(content);
  const end = Math.ceil((text.length * share) / 2);
  return { role: "user", content: (text.slice(0, end) + TASK_CUT + text.slice(-end)).toWellFormed(), timestamp };
}
