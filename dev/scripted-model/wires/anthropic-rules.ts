// The requests that Anthropic answers with a 400.
import { Ajv2020 } from "ajv/dist/2020.js";
import type { Wire } from "../../lab/wire.ts";
import { CONTEXT_WINDOW } from "../models.ts";
import type { ModelRequest } from "../script.ts";
import { signatureOf } from "./protocol.ts";

const MIN_BUDGET = 1024;
const MAX_MARKS = 4;
const draft2020 = new Ajv2020({ strict: false });

export const blocksOf = (content: Wire = []): Wire[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

function* limitErrors({ max_tokens, thinking, tool_choice }: Wire) {
  if (!(Number.isInteger(max_tokens) && max_tokens >= 1))
    yield "max_tokens: Input should be greater than or equal to 1";
  if (thinking?.type !== "enabled") return;
  if (!(thinking.budget_tokens >= MIN_BUDGET))
    yield `thinking.enabled.budget_tokens: Input should be greater than or equal to ${MIN_BUDGET}`;
  // The service waives this for interleaved thinking on some models, which a request should not rely on.
  if (thinking.budget_tokens >= max_tokens) yield "`max_tokens` must be greater than `thinking.budget_tokens`.";
  if (["any", "tool"].includes(tool_choice?.type))
    yield "Thinking may not be enabled when tool_choice forces tool use.";
}

function* toolErrors(tools: Wire[]) {
  if (new Set(tools.map(({ name }) => name)).size < tools.length) yield "tools: Tool names must be unique.";
  for (const [index, { name, input_schema: schema }] of tools.entries()) {
    const at = `tools.${index}.custom`;
    if (!/^[\w-]{1,128}$/.test(name)) yield `${at}.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'`;
    if (schema.type !== "object") yield `${at}.input_schema.type: Input should be 'object'`;
    if (["oneOf", "allOf", "anyOf"].some((keyword) => keyword in schema))
      yield `${at}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`;
    if (!Object.keys(schema.properties ?? {}).every((key) => /^[\w.-]{1,64}$/.test(key)))
      yield `${at}.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'`;
    if (!schema.$schema && !draft2020.validateSchema(schema))
      yield `${at}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12`;
  }
}

function* messageErrors(contents: Wire[][]) {
  const has = (index: number, field: string, id: string) => contents[index]?.some((block) => block[field] === id);
  for (const [index, blocks] of contents.entries()) {
    for (const [place, block] of blocks.entries()) {
      const at = `messages.${index}.content.${place}`;
      if (block.type === "text" && !block.text.trim())
        yield "messages: text content blocks must contain non-whitespace text";
      if (block.type === "thinking" && block.signature !== signatureOf(block.thinking))
        yield `${at}: Invalid \`signature\` in \`thinking\` block`;
      if (block.type === "tool_use" && !has(index + 1, "tool_use_id", block.id))
        yield `messages.${index}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${block.id}.`;
      if (block.type === "tool_result" && !has(index - 1, "id", block.tool_use_id))
        yield `${at}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}.`;
    }
  }
}

export function invalidForAnthropic({ body, inputTokens }: ModelRequest): string | undefined {
  if (inputTokens > CONTEXT_WINDOW) return `prompt is too long: ${inputTokens} tokens > ${CONTEXT_WINDOW} maximum`;
  const { tools = [], system, messages } = body;
  const contents = messages.map(({ content }: Wire) => blocksOf(content));
  const marks = [body, ...tools, ...blocksOf(system), ...contents.flat()].filter((part) => part.cache_control).length;
  if (marks > MAX_MARKS) return `A maximum of ${MAX_MARKS} blocks with cache_control may be provided. Found ${marks}.`;
  return [...limitErrors(body), ...toolErrors(tools), ...messageErrors(contents)][0];
}
