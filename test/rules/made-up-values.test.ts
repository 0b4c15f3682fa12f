import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { makeUp } from "../../runtime/script/made-up.ts";
import { compileSchema } from "../../runtime/script/schema.ts";

const FORMATS =
  "date time date-time iso-time iso-date-time duration email hostname ipv4 ipv6 uri uri-reference url uuid regex json-pointer byte";
const SCHEMAS: any[] = [
  true,
  {},
  ...FORMATS.split(" ").map((format) => ({ type: "string", format })),
  { type: "string", pattern: "^CVE-\\d{4}-\\d{4,7}$" },
  { type: "string", pattern: "^[\\w\\-\\_]+\\.(ts|js)$", maxLength: 40 },
  { type: "string", maxLength: 2 },
  { type: "integer", minimum: 5000 },
  { type: "number", minimum: 0, exclusiveMinimum: true, maximum: 1 },
  { type: "string", nullable: true },
  { type: "array", items: { enum: [1, 2, 3, 4] }, minItems: 4, uniqueItems: true },
  { type: "array", items: [{ type: "string" }, { type: "integer" }], minItems: 2, additionalItems: false },
  { oneOf: [{ type: "integer" }, { type: "object", properties: { a: { const: 1 } }, required: ["a"] }] },
  { $ref: "#/definitions/id", definitions: { id: { type: "string", format: "uuid" } } },
  { type: "object", properties: { children: { type: "array", items: { $ref: "#" } } }, required: ["children"] },
];

test("a made-up value meets its schema, and is the same for the same seed", async () => {
  for (const schema of SCHEMAS) {
    const holds = fc.property(fc.nat(2 ** 28), fc.boolean(), (seed, hasItems) => {
      const value = makeUp(schema, seed, hasItems);
      assert.deepEqual(compileSchema(schema)(value, "value"), []);
      assert.deepEqual(makeUp(schema, seed, hasItems), value);
    });
    await assert.doesNotReject(async () => fc.assert(holds, { seed: 1, numRuns: 5 }), JSON.stringify(schema));
  }
});

test("a schema that nothing meets is an error that names the way out", () => {
  assert.throws(() => makeUp({ type: "integer", minimum: 2, maximum: 1 }, 1, true), /Give one with --answers/);
});
