// What the memory executor's agents do about batches. A turn stands for a page of text, so conversations grow.
import { sha256 } from "../../runtime/common/hash.ts";

const PAGE_TOKENS = 2000;

export const inputTokensAt = (turn: number) => 100 + (turn - 1) * PAGE_TOKENS;

export function batchingOf({ prompt }, turn: number, steering: string[], inputTokens: number, lastReply) {
  const { input = 0, cacheRead = 0, cacheWrite = 0 } = lastReply?.usage ?? {};
  const cachedTokens = input + cacheRead + cacheWrite;
  const digest = lastReply && !lastReply.wasBatched ? undefined : sha256(`${prompt} ${turn} ${steering}`).slice(0, 24);
  return { digest, cachedTokens, newTokens: Math.max(0, inputTokens - cachedTokens) };
}

export function writtenForBatch({ prompt }, turn: number, cap: number | null) {
  const said = (role: string, text: string) => ({ role, content: [{ type: "text", text }] });
  const page = () => [said("assistant", "reading"), said("user", "abc ".repeat(PAGE_TOKENS))];
  const messages = [said("user", prompt), ...Array.from({ length: turn - 1 }, page).flat()];
  Object.assign(messages.at(-1).content[0], { cache_control: { type: "ephemeral" } });
  return { type: "batched", params: { messages, max_tokens: cap ?? 8000 }, betas: [] };
}

export const replyIn = ({ stop_reason, content, usage }) => ({
  ...(stop_reason === "tool_use" ? { tool: true, isRead: true } : { value: content[0].text }),
  isDiscounted: true,
  usage: {
    input: usage.input_tokens,
    output: usage.output_tokens,
    cacheRead: usage.cache_read_input_tokens,
    cacheWrite: usage.cache_creation_input_tokens,
  },
});
