// Anthropic's message threads, as pi-ai's client understands them: a request may bring only what follows a reply.
import type { Wire } from "../../lab/wire.ts";
import { type HttpError, type Reply, signatureOf } from "./protocol.ts";

const refusal = (error_code: string): HttpError => ({
  status: 400,
  body: { type: "error", error: { type: "invalid_request_error", message: error_code, details: { error_code } } },
});

const settingsOf = ({ model, thinking, output_config, tool_choice }: Wire) =>
  JSON.stringify([model, thinking, output_config, tool_choice]);

export class Threads {
  /** By the id of a reply: the request as it would be sent in full, with that reply. */
  readonly #ends = new Map<string, { body: Wire; isContinued: boolean }>();

  /** The request in full, or why the thread cannot go on. */
  expand(body: Wire): { body: Wire } | { error: HttpError } {
    if (body.thread?.type !== "continue") return { body };
    const end = this.#ends.get(body.thread.previous_message_id);
    if (!end) return { error: refusal("thread_not_found") };
    if (end.isContinued) return { error: refusal("thread_already_continued") };
    if (settingsOf(end.body) !== settingsOf(body)) return { error: refusal("thread_fingerprint_mismatch") };
    end.isContinued = true;
    // A mark belongs to the request that sets it.
    const earlier = JSON.parse(
      JSON.stringify(end.body.messages, (key, is) => (key === "cache_control" ? undefined : is)),
    );
    return { body: { ...end.body, ...body, messages: [...earlier, ...body.messages] } };
  }

  store(body: Wire, { serial, thinkingTokens, thought, tool, text, isCut }: Reply): void {
    if (!body.thread || isCut) return;
    const content = [
      ...(thinkingTokens ? [{ type: "thinking", thinking: thought, signature: signatureOf(thought) }] : []),
      tool ? { type: "tool_use", id: `toolu_${serial}`, name: tool, input: JSON.parse(text) } : { type: "text", text },
    ];
    const messages = [...body.messages, { role: "assistant", content }];
    this.#ends.set(`msg_${serial}`, { body: { ...body, messages }, isContinued: false });
  }

  /** As after a few idle minutes. */
  expire(): void {
    this.#ends.clear();
  }
}
