// Anthropic's Messages API.
import type { Wire } from "../../lab/wire.ts";
import { blocksOf, invalidForAnthropic } from "./anthropic-rules.ts";
import { event, type HttpError, type Protocol, signatureOf, textOf, wholeSeconds } from "./protocol.ts";

const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

const plainError = (status: number, message: string, headers?: HttpError["headers"]): HttpError => ({
  status,
  headers,
  body: { type: "error", error: { type: ERROR_TYPES[status] ?? "api_error", message }, request_id: "req_scripted" },
});

/** A user's message holds the results of tools too. */
function messagesIn(message: Wire) {
  const blocks = blocksOf(message.content);
  const results = blocks.filter(({ type }) => type === "tool_result");
  const said = results.length < blocks.length ? [{ role: message.role, text: textOf(blocks) }] : [];
  return [...results.map(({ content }) => ({ role: "tool", text: textOf(content) })), ...said];
}

export const anthropic: Protocol = {
  api: "anthropic-messages",
  path: /\/v1\/messages$/,

  read: ({ model, system, messages, tools = [], max_tokens, thinking, output_config }) => ({
    model,
    messages: [{ role: "system", text: textOf(system) }, ...messages.flatMap(messagesIn)],
    tools: Object.fromEntries(tools.map((tool: Wire) => [tool.name, tool.input_schema])),
    cap: max_tokens,
    thinking:
      thinking && thinking.type !== "disabled"
        ? { budget: thinking.budget_tokens, level: output_config?.effort }
        : undefined,
  }),

  invalid: invalidForAnthropic,
  plainError,

  errorOf({ kind, waitMs = 1000 }, now) {
    const wait = { "retry-after": String(wholeSeconds(waitMs)) };
    switch (kind) {
      case "overloaded":
        return plainError(529, "Overloaded");
      case "server-error":
        return plainError(500, "Internal server error");
      case "too-wide":
        return plainError(
          429,
          "Number of concurrent connections has exceeded your rate limit. Please try again later.",
        );
      case "rate-limit":
        return plainError(
          429,
          "This request would exceed the rate limit for your organization of 30,000 input tokens per minute. Reduce the prompt length or the maximum tokens requested, or try again later.",
          wait,
        );
      case "usage-limit":
        return plainError(429, "This request would exceed your account's rate limit. Please try again later.", {
          ...wait,
          "anthropic-ratelimit-unified-status": "rejected",
          "anthropic-ratelimit-unified-reset": String(wholeSeconds(now + waitMs)),
        });
      case "bad-key":
        return plainError(401, "invalid x-api-key");
      case "spent":
        return plainError(
          400,
          "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing to upgrade or purchase credits.",
        );
    }
  },

  errorFrame: ({ body }) => event("error", { error: body.error }),

  frames({ serial, model, thinkingTokens, thought, tool, isCut, usage }) {
    const start = (index: number, content_block: object) => event("content_block_start", { index, content_block });
    const delta = (index: number, delta: object) => event("content_block_delta", { index, delta });
    const stop = (index: number) => event("content_block_stop", { index });
    const at = thinkingTokens ? 1 : 0;
    const message = {
      id: `msg_${serial}`,
      type: "message",
      role: "assistant",
      model,
      content: [],
      usage: {
        input_tokens: usage.input,
        cache_read_input_tokens: usage.cacheRead,
        cache_creation_input_tokens: usage.cacheWrite,
        output_tokens: Math.min(1, usage.output),
      },
    };
    const end = {
      delta: { stop_reason: isCut ? "max_tokens" : tool ? "tool_use" : "end_turn" },
      usage: { output_tokens: usage.output },
    };
    return {
      opening: event("message_start", { message }),
      ping: event("ping"),
      thinking: {
        open: start(0, { type: "thinking", thinking: "" }),
        delta: (thinking) => delta(0, { type: "thinking_delta", thinking }),
        close: delta(0, { type: "signature_delta", signature: signatureOf(thought) }) + stop(0),
      },
      answer: {
        open: start(
          at,
          tool ? { type: "tool_use", id: `toolu_${serial}`, name: tool, input: {} } : { type: "text", text: "" },
        ),
        delta: (text) =>
          delta(at, tool ? { type: "input_json_delta", partial_json: text } : { type: "text_delta", text }),
        close: stop(at),
      },
      closing: event("message_delta", end) + event("message_stop"),
    };
  },
};
