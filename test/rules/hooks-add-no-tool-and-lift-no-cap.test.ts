import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { limitsOf } from "../../runtime/pi/payload-limits.ts";

/** Each wire's payload, as pi builds it. */
const WIRES = {
  anthropic: (tools, limit) => ({ tools, max_tokens: limit }),
  completions: (tools, limit) => ({ tools, max_completion_tokens: limit }),
  responses: (tools, limit) => ({ tools, max_output_tokens: limit }),
  mistral: (tools, limit) => ({ tools, maxTokens: limit }),
  gemini: (tools, limit) => ({ config: { tools, maxOutputTokens: limit } }),
  bedrock: (tools, limit) => ({ toolConfig: { tools }, inferenceConfig: { maxTokens: limit } }),
};
const tools = fc.array(fc.record({ name: fc.string() }, { noNullPrototype: true }), { maxLength: 3 });
const limit = fc.integer({ min: 1, max: 100 });

test("on every wire, a hook's payload has no more tools and no higher cap, and keeps its other changes", async () => {
  const cases = fc.record({
    wire: fc.constantFrom(...Object.keys(WIRES)),
    ownTools: tools,
    hookTools: tools,
    cap: limit,
    hookLimit: fc.option(limit, { nil: undefined }),
    isCapped: fc.boolean(),
  });
  const property = fc.property(cases, ({ wire, ownTools, hookTools, cap, hookLimit, isCapped }) => {
    const build = WIRES[wire];
    const held = limitsOf(build(ownTools, cap), isCapped)({ ...build(hookTools, hookLimit), user: "me" });
    const keptTools = hookTools.length > ownTools.length ? ownTools : hookTools;
    const keptLimit = isCapped ? Math.min(cap, hookLimit ?? cap) : hookLimit;
    assert.deepEqual(held, { ...build(keptTools, keptLimit), user: "me" });
  });
  await fc.assert(property, { seed: 12, numRuns: 300 });
});

test("a cap that a hook has renamed for its gateway keeps the new name", () => {
  assert.deepEqual(limitsOf({ max_completion_tokens: 50 }, true)({ max_tokens: 900 }), { max_tokens: 50 });
});
