// OpenAI's Responses API.
import type { Wire } from "../../lab/wire.ts";
import { CONTEXT_WINDOW, modelOn } from "../models.ts";
import type { Conversation, ModelRequest } from "../script.ts";
import { openAiError, openAiErrorOf } from "./openai-errors.ts";
import { event, type Protocol, signatureOf, textOf } from "./protocol.ts";

const API = "openai-responses";
const MIN_CAP = 16;

/** One reply is several items: its reasoning, its text and each of its calls. */
function messagesIn(input: Wire[]) {
  const messages: Conversation["messages"] = [];
  for (const item of input) {
    const role = item.type === "function_call_output" ? "tool" : (item.role ?? "assistant");
    const text = textOf(item.output ?? item.content);
    const last = messages.at(-1);
    if (role === "assistant" && last?.role === "assistant") last.text += text;
    else messages.push({ role, text });
  }
  return messages;
}

/** The path to an array that does not say what it holds. */
function bareArrayIn(schema: Wire, path: string[] = []): string[] | undefined {
  if ([schema?.type].flat().includes("array") && schema.items === undefined) return path;
  const named = ["properties", "$defs", "definitions", "anyOf", "oneOf", "allOf"].flatMap((keyword) =>
    Object.entries(schema?.[keyword] ?? {}).map(([name, part]) => bareArrayIn(part, [...path, keyword, name])),
  );
  return named.find(Boolean) ?? (schema?.items ? bareArrayIn(schema.items, [...path, "items"]) : undefined);
}

function* errorsIn({ body, cap, tools, model, inputTokens }: ModelRequest) {
  if (inputTokens > CONTEXT_WINDOW) yield "Your input exceeds the context window of this model.";
  if (cap !== undefined && cap < MIN_CAP)
    yield `Invalid 'max_output_tokens': integer below minimum value. Expected a value >= ${MIN_CAP}, but got ${cap} instead.`;
  if (body.reasoning?.effort === "none" && modelOn(API, model)?.reasoning)
    yield `Unsupported value: 'none' is not supported with the '${model}' model. Supported values are: 'minimal', 'low', 'medium', and 'high'.`;
  for (const [name, schema] of Object.entries(tools)) {
    const start = `Invalid schema for function '${name}':`;
    if (schema.type !== "object")
      yield `${start} schema must be a JSON Schema of 'type: "object"', got 'type: "${schema.type ?? "None"}"'.`;
    if (["oneOf", "anyOf", "allOf", "enum", "not"].some((keyword) => keyword in schema))
      yield `${start} schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.`;
    const path = bareArrayIn(schema);
    if (path) yield `${start} In context=(${path.map((step) => `'${step}'`).join(", ")}), array schema missing items.`;
  }
  const items: Wire[] = body.input;
  const idsOf = (kind: string) => new Set(items.filter(({ type }) => type === kind).map(({ call_id }) => call_id));
  const [calls, outputs] = [idsOf("function_call"), idsOf("function_call_output")];
  for (const id of calls) if (!outputs.has(id)) yield `No tool output found for function call ${id}.`;
  for (const id of outputs) if (!calls.has(id)) yield `No tool call found for function call output with call_id ${id}.`;
  for (const { type, id, encrypted_content } of items) {
    if (type === "reasoning" && encrypted_content !== signatureOf(id))
      yield `The encrypted content for item ${id} could not be verified.`;
  }
}

export const responses: Protocol = {
  api: API,
  path: /\/responses$/,

  read({ model, input, tools = [], max_output_tokens, reasoning }) {
    const thinks = reasoning ? reasoning.effort !== "none" : modelOn(API, model)?.reasoning;
    return {
      model,
      messages: messagesIn(input),
      tools: Object.fromEntries(tools.map((tool: Wire) => [tool.name, tool.parameters])),
      cap: max_output_tokens,
      thinking: thinks ? { level: reasoning?.effort } : undefined,
    };
  },

  invalid: (request) => [...errorsIn(request)][0],
  plainError: (status, message) =>
    openAiError(status, status < 500 ? "invalid_request_error" : "server_error", null, message),
  errorOf: openAiErrorOf,
  errorFrame: ({ body }) =>
    event("error", body) + event("response.failed", { response: { status: "failed", error: body.error } }),

  frames({ serial, model, thinkingTokens, thought, tool, text, isCut, usage, commentary, tier = "default" }) {
    const response = { id: `resp_${serial}`, object: "response", model, service_tier: tier };
    const added = (output_index: number, item: object) => event("response.output_item.added", { output_index, item });
    const done = (output_index: number, item: object) => event("response.output_item.done", { output_index, item });
    const at = (thinkingTokens ? 1 : 0) + (commentary ? 1 : 0);
    const content = [{ type: "output_text", text: commentary }];
    const remark = { type: "message", id: `msg_${serial}_0`, role: "assistant", phase: "commentary", content };
    const reasoning = { type: "reasoning", id: `rs_${serial}`, summary: [] };
    const summary = thought ? [{ type: "summary_text", text: thought }] : [];
    const item = (text: string) =>
      tool
        ? { type: "function_call", id: `fc_${serial}`, call_id: `call_${serial}`, name: tool, arguments: text }
        : { type: "message", id: `msg_${serial}`, role: "assistant", content: [{ type: "output_text", text }] };
    const status = isCut ? "incomplete" : "completed";
    const end = {
      ...response,
      status,
      incomplete_details: isCut ? { reason: "max_output_tokens" } : null,
      usage: {
        input_tokens: usage.input,
        output_tokens: usage.output,
        output_tokens_details: { reasoning_tokens: thinkingTokens },
        total_tokens: usage.input + usage.output,
      },
    };
    return {
      opening: event("response.created", { response: { ...response, status: "in_progress" } }),
      ping: event("keepalive"),
      thinking: {
        open: added(0, reasoning),
        delta: (delta) => event("response.reasoning_summary_text.delta", { output_index: 0, delta }),
        close: done(0, { ...reasoning, summary, encrypted_content: signatureOf(reasoning.id) }),
      },
      answer: {
        open: (commentary ? added(at - 1, remark) + done(at - 1, remark) : "") + added(at, item("")),
        delta: (delta) =>
          event(`response.${tool ? "function_call_arguments" : "output_text"}.delta`, { output_index: at, delta }),
        close: done(at, { ...item(text), status }),
      },
      closing: event(`response.${status}`, { response: end }),
    };
  },
};
