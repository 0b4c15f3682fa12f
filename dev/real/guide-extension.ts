// A pi extension around pi's own client for each wire. It changes no reply, and notes each exchange.
// A model this small calls no tool by itself. So for the model named "guided", each request has the server's grammar
// hold it to one tool, to short values and to paths that exist. The model writes the rest.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import type { Message } from "@earendil-works/pi-ai";
import { streamSimple } from "@earendil-works/pi-ai/compat";
import { type ExtensionAPI, getAgentDir, type ProviderConfig } from "@earendil-works/pi-coding-agent";
import { estimateInput } from "../../runtime/agents/host/estimate.ts";
import type { Wire } from "../lab/wire.ts";
import { AUDITED_FILES, EXCHANGES_FILE, type Exchange, LIMITED, WIRES } from "./setup.ts";

const MAX_TEXT = 40;

/** Stricter than the schema, so that whatever meets this one meets that one. */
function narrowed(schema: Wire, files: string[], name = ""): Wire {
  if (name === "path") return { enum: files };
  if (schema.enum) return schema;
  if (schema.type === "string") return { type: "string", minLength: 1, maxLength: MAX_TEXT };
  // A finding beyond the end of its file is dropped, and no agent would verify it.
  if (name === "line") return { type: "integer", minimum: 1, maximum: 3 };
  if (schema.type === "integer") return { type: "integer", minimum: 1, maximum: 99 };
  if (schema.type === "array" && schema.minItems > 1) {
    // One entry for each row of a batch, in their order.
    const item = narrowed(schema.items, files);
    const numbered = (nth: number) => ({ ...item, properties: { ...item.properties, id: { const: nth + 1 } } });
    return { type: "array", prefixItems: Array.from({ length: schema.minItems }, (_, nth) => numbered(nth)) };
  }
  if (schema.type === "array") return { type: "array", items: narrowed(schema.items, files), maxItems: 1 };
  if (schema.type !== "object") return schema;
  const required: string[] = schema.required ?? [];
  const properties = required.map((key) => [key, narrowed(schema.properties[key], files, key)]);
  return { type: "object", properties: Object.fromEntries(properties), required };
}

/** The agent first looks, if it has a tool for that, and then answers. The prompt still shows all of its tools. */
function guided(payload: Wire, messages: readonly Message[]): Wire {
  const tools: Wire[] = structuredClone(payload.tools ?? []);
  const hasLooked = messages.some(({ role }) => role === "toolResult");
  const wanted = hasLooked ? ["StructuredOutput"] : ["read", "StructuredOutput"];
  const [tool] = wanted.flatMap((name) => tools.filter((entry) => (entry.function ?? entry).name === name));
  if (!tool) return payload;

  const prompt = JSON.stringify(messages.find(({ role }) => role === "user"));
  const named = AUDITED_FILES.filter((file) => prompt.includes(file));
  const definition = tool.function ?? tool;
  const isAnthropic = "input_schema" in definition;
  const key = isAnthropic ? "input_schema" : "parameters";
  definition[key] = narrowed(definition[key], named.length > 0 ? named : AUDITED_FILES);
  return {
    ...payload,
    tools: [tool],
    tool_choice: isAnthropic ? { type: "any" } : "required",
    chat_template_kwargs: {
      all_tools: payload.tools,
      opening: `This JSON calls the tool named "${definition.name}":\n\`\`\`json\n`,
    },
  };
}

const stream: NonNullable<ProviderConfig["streamSimple"]> = (model, context, options) => {
  const estimate = estimateInput(context.messages);
  const onPayload = async (payload: unknown) =>
    guided((await options?.onPayload?.(payload, model)) ?? payload, context.messages);
  const reply = streamSimple(model, context, model.id === "guided" ? { ...options, onPayload } : options);
  void reply.result().then(({ usage: { input, cacheRead, output }, stopReason }) => {
    const exchange: Exchange = {
      tokens: { input, cacheRead, output },
      estimate,
      hasFailed: stopReason === "error" || stopReason === "aborted",
      isProbe: !context.messages.some(({ role }) => role === "system"),
    };
    appendFileSync(join(getAgentDir(), EXCHANGES_FILE), `${JSON.stringify(exchange)}\n`);
  });
  return reply;
};

export default function (pi: ExtensionAPI) {
  for (const wire of WIRES) pi.registerProvider(wire, { api: wire, streamSimple: stream });
  pi.registerProvider(LIMITED.provider, { api: LIMITED.wire, streamSimple: stream });
}
