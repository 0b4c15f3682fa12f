import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AssistantMessage, UserMessage } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import type { AttemptEvent, AttemptSpec } from "../executor.ts";
import { type Mark, ownLinesOf, type Standing, type TurnLine } from "../turns.ts";

type Unmarked = { role: TurnLine["role"]; content: unknown };

interface TurnLogParts {
  spec: AttemptSpec;
  /** The worktree as the agent knows it. */
  worktree: string | undefined;
  /** The line of each message. */
  ids: WeakMap<object, number>;
  conversation: { standing: Standing; steersIn(message: object): number | undefined };
  cancelled: AbortSignal;
  emit(event: AttemptEvent): void;
}

/** Sends the run each message once, as it enters the conversation. Tools' results come through `ToolCalls`. */
export class TurnLog {
  /** The conversation's prompts, and what a person has added to them. */
  readonly task: UserMessage[] = [];
  readonly #parts: TurnLogParts;
  readonly #onSaved: (() => void)[] = [];
  #nextId: number;
  #awaitsPrompt: boolean;
  #opening: Omit<Mark, "id"> | undefined;

  constructor(parts: TurnLogParts) {
    this.#parts = parts;
    this.#nextId = (parts.spec.earlier?.lines.at(-1)?.mark.id ?? 0) + 1;
    this.#awaitsPrompt = ownLinesOf(parts.spec.earlier).length === 0;
    parts.cancelled.addEventListener("abort", () => {
      for (const go of this.#onSaved.splice(0)) go();
    });
  }

  follow(session: AgentSession): void {
    this.#opening = { sessionId: session.sessionId, worktree: this.#parts.worktree };
    session.subscribe((event) => this.#watch(event, session));
  }

  idOf(message: object): number | undefined {
    return this.#parts.ids.get(message);
  }

  /** Gives the line's id. */
  add(message: Unmarked, mark: Omit<Mark, "id"> = {}): number {
    const id = this.#nextId++;
    this.#parts.emit({ type: "transcript", message: { ...message, mark: { id, ...this.#opening, ...mark } } });
    this.#opening = undefined;
    return id;
  }

  /** It is paid for, so it is kept even if the attempt has been cancelled. A copy, as the session will alter it. */
  addReply(reply: AssistantMessage, mark: Pick<Mark, "purpose" | "maxThinking">): void {
    const { ids, conversation } = this.#parts;
    ids.set(reply, this.add(structuredClone(reply), { ...mark, standing: conversation.standing }));
  }

  addCut(reply: AssistantMessage, maxBytes: number): void {
    this.add({ role: "cut", content: [] }, { target: this.idOf(reply), maxBytes });
  }

  /** Settles when the run has all the lines so far on disk, and a worktree's files if they may have changed. */
  async save({ withFiles = false } = {}): Promise<void> {
    const { spec, cancelled, emit } = this.#parts;
    if (!spec.storesTurns || cancelled.aborted) return;
    await new Promise<void>((go) => {
      this.#onSaved.push(go);
      emit({ type: "save", withFiles });
    });
  }

  noteSaved(): void {
    this.#onSaved.shift()?.();
  }

  #watch(event: AgentSessionEvent, session: AgentSession): void {
    if (this.#parts.cancelled.aborted) return;
    if (event.type === "message_end") this.#addMessage(event.message);
    else if (event.type === "compaction_end" && event.result) this.#addCompaction(session);
    else if (event.type === "entry_appended" && event.entry.type === "context_edit" && !event.entry.replacement) {
      const entry = session.sessionManager.getEntry(event.entry.targetId);
      const target = entry?.type === "message" && entry.message.role === "assistant" && this.idOf(entry.message);
      if (target) this.add({ role: "omitted", content: [] }, { target });
    }
  }

  #addMessage(message: AgentMessage): void {
    const { ids, conversation } = this.#parts;
    if (message.role === "system" || message.role === "custom") ids.set(message, this.add(message));
    if (message.role !== "user") return;
    const [isPrompt, steers] = [this.#awaitsPrompt || undefined, conversation.steersIn(message)];
    this.#awaitsPrompt = false;
    if (isPrompt || steers) this.task.push(message);
    ids.set(message, this.add(message, { standing: conversation.standing, isPrompt, steers }));
  }

  #addCompaction({ sessionManager }: AgentSession): void {
    const branch = sessionManager.getBranch();
    const compaction = branch.findLast((entry) => entry.type === "compaction");
    if (!compaction) return;
    const { summary, tokensBefore, details, timestamp, firstKeptEntryId } = compaction;
    const kept = branch.slice(branch.findIndex(({ id }) => id === firstKeptEntryId));
    const [target] = kept.flatMap((entry) => (entry.type === "message" && this.idOf(entry.message)) || []);
    const line = { role: "compacted", content: [], summary, tokensBefore, details, timestamp: Date.parse(timestamp) };
    this.add(line as Unmarked, { target, standing: this.#parts.conversation.standing });
  }
}
