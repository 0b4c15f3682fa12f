// Shortens a turn's tool results. A stored conversation holds them whole, beside the size that they were cut to.
import type { AssistantMessage, ToolCall, ToolResultMessage } from "@earendil-works/pi-ai";
import type { SessionManager } from "@earendil-works/pi-coding-agent";

type Content = ToolResultMessage["content"];

/** About what an image costs, in the bytes of as much text. */
const IMAGE_BYTES = 4800;
/** The end of their output says how they ended. */
const READ_FROM_THE_END = ["bash"];
const PAGED = ["read", "git"];
const WHY = "as it does not fit your context window with the rest of this turn";

/** A reply and its results, each with its entry in the session. */
export interface ToolTurn {
  reply: AssistantMessage;
  results: { entryId: string; message: ToolResultMessage }[];
}

export const bytesOf = (content: Content): number =>
  content.reduce((sum, part) => sum + (part.type === "text" ? Buffer.byteLength(part.text) : IMAGE_BYTES), 0);

/** The most that each may keep for all to fit `room`. Small ones stay whole, and leave more to the others. */
export function fairShare(sizes: number[], room: number): number {
  let left = room;
  for (const [at, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - at));
    if (size > share) return share;
    left -= size;
  }
  return Number.POSITIVE_INFINITY;
}

function cut({ toolName, content }: ToolResultMessage, call: ToolCall | undefined, maxBytes: number): string {
  const whole = Buffer.from(content.map((part) => (part.type === "text" ? part.text : "[An image]")).join("\n"));
  if (READ_FROM_THE_END.includes(toolName)) {
    const tail = whole.toString("utf8", Math.max(0, whole.length - maxBytes));
    return `[The start of this result is cut, ${WHY}.]\n${tail.replace(/^.*\n(?=.)|^\uFFFD+/, "")}`;
  }
  const lines = whole.toString("utf8", 0, maxBytes).split("\n");
  const shown = lines.length > 1 ? lines.slice(0, -1).join("\n") : lines.join().replace(/\uFFFD$/, "");
  const offset = (Number(call?.arguments.offset) || 1) + lines.length - 1;
  const next = PAGED.includes(toolName) && lines.length > 1 ? `Use offset=${offset} to continue` : "Ask for the rest";
  return `${shown}\n\n[This result is cut here, ${WHY}. ${next}, with less in one turn.]`;
}

export function cutResults(manager: SessionManager, { reply, results }: ToolTurn, maxBytes: number): void {
  const calls = reply.content.filter((part) => part.type === "toolCall");
  for (const [at, { entryId, message }] of results.entries()) {
    if (bytesOf(message.content) > maxBytes)
      manager.appendContextEdit(entryId, { content: cut(message, calls[at], maxBytes) });
  }
}
