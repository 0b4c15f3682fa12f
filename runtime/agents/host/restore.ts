// From a stored conversation back to a session that sends the same bytes.
import type { AssistantMessage, Message, UserMessage } from "@earendil-works/pi-ai";
import { SessionManager } from "@earendil-works/pi-coding-agent";
import { type Earlier, ownLinesOf, type TurnLine } from "../turns.ts";
import { cutResults, type ToolTurn } from "./cut-results.ts";
import { backdateCompaction } from "./pi-workarounds.ts";
import { rereadArguments } from "./tool-arguments.ts";

type CustomMessage = Parameters<SessionManager["appendCustomMessageEntry"]>;
type CustomLine = { customType: string; content: CustomMessage[1]; display: boolean };
type CompactedLine = { summary: string; tokensBefore: number; details: unknown; timestamp: number };

/** A reply that the agent may not be through with, and the results that its calls have, by position. */
export interface OpenTurn {
  reply: AssistantMessage;
  results: Map<number, TurnLine>;
}

export interface Restored {
  manager: SessionManager;
  /** It is not in the session. It goes through pi's loop again, with no request, and so is judged like any reply. */
  openTurn: OpenTurn | undefined;
  /** The call's own turns before that one. */
  ownTurns: ToolTurn[];
  /** The prompts, and what a person has added to them. */
  task: UserMessage[];
}

export const messageIn = <Kind = Message>({ mark: _mark, ...message }: TurnLine): Kind => message as Kind;

export const toolCallsOf = ({ content }: AssistantMessage) => content.filter((part) => part.type === "toolCall");

function findOpenReply(own: TurnLine[]): TurnLine | undefined {
  const at = own.findLastIndex(({ role }) => role === "assistant");
  const reply = own[at];
  if (!reply) return undefined;
  const hasCalls = toolCallsOf(messageIn(reply)).length > 0;
  const closes = ({ role }: TurnLine) => role === "user" || role === "omitted" || (role === "compacted" && hasCalls);
  return own.slice(at).some(closes) ? undefined : reply;
}

/** Notes the line of each message in `ids`. */
export function restore(earlier: Earlier | undefined, cwd: string, ids: WeakMap<object, number>): Restored {
  const lines = earlier?.lines ?? [];
  const own = ownLinesOf(earlier);
  // A fork has a session of its own, as the id also names a connection to some providers.
  const id = own.find(({ mark }) => mark.sessionId)?.mark.sessionId;
  const manager = SessionManager.inMemory(cwd, { id });
  const entryIds = new Map<number | undefined, string>();
  // Results are stored as they come, and sent in the order of the calls.
  const results = Map.groupBy(
    lines.filter(({ role }) => role === "toolResult").sort((a, b) => (a.mark.call ?? 0) - (b.mark.call ?? 0)),
    ({ mark }) => mark.reply,
  );
  const open = findOpenReply(own);
  const turns = new Map<number | undefined, ToolTurn>();
  const task: UserMessage[] = [];
  // Version 2 has not marked its prompts.
  const prompts = [lines, own].map((some) => some.find(({ role }) => role === "user"));

  function append(line: TurnLine): void {
    const { mark } = line;
    const message = messageIn(line);
    if (message.role === "assistant") for (const call of toolCallsOf(message)) rereadArguments(call);
    const entryId = manager.appendMessage(message);
    ids.set(message, mark.id);
    entryIds.set(mark.id, entryId);
    if (message.role === "assistant") turns.set(mark.id, { reply: message, results: [] });
    else if (message.role === "toolResult") turns.get(mark.reply)?.results.push({ entryId, message });
    else if (message.role === "user" && (mark.isPrompt || mark.steers || prompts.includes(line))) task.push(message);
  }

  for (const line of lines) {
    const { role, mark } = line;
    if (line === open || role === "toolResult") continue;
    if (role === "custom") {
      const { customType, content, display } = messageIn<CustomLine>(line);
      manager.appendCustomMessageEntry(customType, content, display);
    } else if (role === "compacted") {
      const { summary, tokensBefore, details, timestamp } = messageIn<CompactedLine>(line);
      const entryId = manager.appendCompaction(summary, entryIds.get(mark.target) ?? null, tokensBefore, details);
      backdateCompaction(manager, entryId, timestamp);
    } else if (role === "omitted") {
      const omitted = [mark.target, ...(results.get(mark.target) ?? []).map((result) => result.mark.id)];
      for (const entryId of omitted.flatMap((each) => entryIds.get(each) ?? []))
        manager.appendContextEdit(entryId, null);
    } else if (role === "cut") {
      const turn = turns.get(mark.target);
      if (turn) cutResults(manager, turn, mark.maxBytes ?? 0);
    } else {
      for (const each of [line, ...(results.get(mark.id) ?? [])]) append(each);
    }
  }
  const ownTurns = own.flatMap(({ mark }) => turns.get(mark.id) ?? []);
  if (!open) return { manager, openTurn: undefined, ownTurns, task };
  const reply = messageIn<AssistantMessage>(open);
  ids.set(reply, open.mark.id);
  const finished = new Map(results.get(open.mark.id)?.map((result) => [result.mark.call ?? 0, result]));
  return { manager, openTurn: { reply, results: finished }, ownTurns, task };
}
