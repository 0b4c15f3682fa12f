// OpenAI's chat completions, as gateways and local servers speak it: it takes any request.
import type { Wire } from "../../lab/wire.ts";
import { openAiErrorOf } from "./openai-errors.ts";
import { data, type Protocol, textOf } from "./protocol.ts";

export const completions: Protocol = {
  api: "openai-completions",
  path: /\/chat\/completions$/,

  read: (body) => ({
    model: body.model,
    messages: body.messages.map(({ role, content }: Wire) => ({ role, text: textOf(content) })),
    tools: Object.fromEntries((body.tools ?? []).map((tool: Wire) => [tool.function.name, tool.function.parameters])),
    cap: body.max_completion_tokens ?? body.max_tokens,
    thinking: (body.reasoning_effort ?? "none") === "none" ? undefined : { level: body.reasoning_effort },
  }),

  invalid: () => undefined,
  plainError: (status, message) => ({ status, body: { error: { message } } }),
  errorOf: openAiErrorOf,
  errorFrame: ({ body }) => data(body),

  frames({ serial, model, tool, also = [], isCut, usage, thinkingTokens }) {
    const chunk = (choice: object, rest = {}) =>
      data({ id: "scripted", model, choices: [{ index: 0, ...choice }], ...rest });
    const delta = (fields: object) => chunk({ delta: { role: "assistant", ...fields } });
    const call = (piece: string) => ({
      index: 0,
      id: `call_${serial}`,
      type: "function",
      function: { name: tool, arguments: piece },
    });
    const others = also.map((other, at) => ({
      ...call(""),
      index: at + 1,
      id: `call_${serial}_${at}`,
      function: { name: other.tool, arguments: JSON.stringify(other.args) },
    }));
    const counts = {
      prompt_tokens: usage.input,
      completion_tokens: usage.output,
      completion_tokens_details: thinkingTokens ? { reasoning_tokens: thinkingTokens } : undefined,
    };
    return {
      opening: "",
      ping: ": keep-alive\n\n",
      thinking: { open: "", delta: (piece) => delta({ reasoning_content: piece }), close: "" },
      answer: {
        open: "",
        delta: (piece) => delta(tool ? { tool_calls: [call(piece)] } : { content: piece }),
        close: others.length > 0 ? delta({ tool_calls: others }) : "",
      },
      closing: `${chunk({ delta: {}, finish_reason: isCut ? "length" : tool ? "tool_calls" : "stop" }, { usage: counts })}data: [DONE]\n\n`,
    };
  },
};
