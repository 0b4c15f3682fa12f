import assert from "node:assert/strict";
import { test } from "node:test";
import { estimateInput } from "../../runtime/agents/host/estimate.ts";

const content = [{ type: "text", text: "Paris." }];
const estimateOf = (message: object) => estimateInput([message as any]);

test("what pi notes about a reply or a tool's result adds nothing to the input estimate", () => {
  const reply = { role: "assistant", content };
  const notes = { api: "openai-completions", provider: "local", model: "m", responseId: "x".repeat(40), durationMs: 9 };
  assert.equal(estimateOf({ ...reply, ...notes, stopReason: "stop" }), estimateOf(reply));
  const result = { role: "toolResult", toolCallId: "call_1", content };
  assert.equal(estimateOf({ ...result, isError: false, details: { diff: "x".repeat(400) } }), estimateOf(result));
});

test("the system prompt's parts, the tools and a tool call's arguments count, whatever their fields are named", () => {
  const long = "x".repeat(4000);
  const messages = {
    sections: { role: "system", content: "", sections: { rules: long } },
    tools: { role: "system", content: "", toolsAdded: [{ name: "read", description: long }] },
    arguments: { role: "assistant", content: [{ type: "toolCall", arguments: { role: "assistant", usage: long } }] },
  };
  for (const [name, message] of Object.entries(messages)) assert.ok(estimateOf(message) > 1000, `${name} not counted`);
});
