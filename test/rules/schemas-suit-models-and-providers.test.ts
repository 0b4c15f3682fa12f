import assert from "node:assert/strict";
import { test } from "node:test";
import { Ajv } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import * as fc from "fast-check";
import { sampleOf } from "../../dev/scripted-model/sample.ts";
import { toolSchemaFor } from "../../runtime/agents/host/tool-schema.ts";
import { compileAnswerReader, compileSchema } from "../../runtime/script/schema.ts";

const text = JSON.stringify;
const plain = (value: unknown) => JSON.parse(text(value));
const object = (properties: object, more = {}) => ({ type: "object", properties, ...more });
const list = (items: unknown) => ({ type: "array", items });

const name = fc.constantFrom("a", "b", "first name", "$ref", "items", "é/~");
const scalar = fc.constantFrom(null, true, 0, 1, 2.5, "", "a", "[1]");
const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    scalar,
    fc.array(tie("value"), { maxLength: 3 }),
    fc.dictionary(name, tie("value"), { maxKeys: 3 }),
  ),
}));

const { part: anyPart } = fc.letrec((tie) => {
  const parts = fc.array(tie("part"), { minLength: 1, maxLength: 2 });
  const named = fc.dictionary(name, tie("part"), { maxKeys: 2 });
  const ref = fc.constantFrom("#", "#/definitions/d", "#/$defs/a%20b", "#/components/c", "#anchored");
  const leaf = fc.oneof(
    fc.record({ type: fc.constantFrom("string", "number", "array", "object", ["array", "null", "null"]) }),
    fc.record({ enum: fc.array(scalar, { minLength: 1, maxLength: 3 }) }),
    fc.record({ const: scalar }),
    fc.record({ required: fc.array(name, { maxLength: 3 }) }),
    fc.constantFrom<object>(
      { nullable: true },
      { minimum: 1, exclusiveMinimum: true },
      { minLength: -1, maxItems: 1.5, description: 7 },
      { pattern: "^[\\w\\_]$", format: "ours", multipleOf: 2 },
      { maxItems: 2, uniqueItems: true },
    ),
  );
  const branch = fc.oneof(
    fc.record({ properties: named, additionalProperties: tie("part") }, { requiredKeys: ["properties"] }),
    fc.record({ items: fc.oneof(tie("part"), parts), additionalItems: tie("part") }, { requiredKeys: ["items"] }),
    fc.record({ prefixItems: parts, items: tie("part") }, { requiredKeys: ["prefixItems"] }),
    fc.record({ patternProperties: fc.record({ "^a": tie("part") }), additionalProperties: tie("part") }),
    fc.dictionary(fc.constantFrom("anyOf", "oneOf", "allOf"), parts, { minKeys: 1, maxKeys: 2 }),
    fc.dictionary(fc.constantFrom("not", "if", "then", "contains"), tie("part"), { minKeys: 1, maxKeys: 2 }),
    fc.record({ items: fc.record({ $ref: ref, description: fc.constant("A part") }) }),
    fc.record({ properties: fc.record({ a: fc.record({ $ref: ref, type: fc.constant("array") }) }) }),
  );
  const merged = (...sources: fc.Arbitrary<object>[]) => fc.tuple(...sources).map((all) => Object.assign({}, ...all));
  return { part: fc.oneof({ maxDepth: 2 }, merged(leaf, leaf), fc.boolean(), merged(branch), merged(branch, leaf)) };
});

const anySchema = fc.tuple(anyPart, anyPart, anyPart).map(([root, d, c]: any[]) => {
  const $defs = { "a b": { type: "string", nullable: true }, other: { $anchor: "anchored", type: "array" } };
  return plain(typeof root === "boolean" ? root : { ...root, definitions: { d }, $defs, components: { c } });
});

function* partsOf(schema: any): Generator<any> {
  yield schema;
  const others = typeof schema.additionalProperties === "object" ? schema.additionalProperties : [];
  const inner = [Object.values(schema.properties ?? {}), schema.items ?? [], schema.anyOf ?? [], schema.allOf ?? []];
  for (const part of [...inner, others].flat()) yield* partsOf(part);
}

function compiled(schema: any) {
  try {
    return compileSchema(schema);
  } catch {
    return undefined;
  }
}

test("a schema that ajv takes is sent in a form that every provider takes, and that allows all that it allows", async () => {
  const drafts = [new Ajv({ strict: false }), new Ajv2020({ strict: false })];
  let allowed = 0;
  await fc.assert(
    fc.property(anySchema, fc.array(anyValue, { minLength: 12, maxLength: 12 }), (schema, values) => {
      const original = compiled(schema);
      fc.pre(original !== undefined);
      const { parameters, isWrapped } = toolSchemaFor(schema);
      for (const draft of drafts) assert.ok(draft.validateSchema(parameters), draft.errorsText());
      assert.equal(parameters.type, "object");
      for (const keyword of ["anyOf", "oneOf", "allOf", "not", "enum"]) assert.ok(!(keyword in parameters), keyword);
      for (const key of Object.keys(parameters.properties)) assert.match(key, /^[\w.-]{1,64}$/);
      for (const part of partsOf(parameters)) {
        assert.equal(typeof part, "object", "a boolean schema");
        assert.ok(!("$ref" in part || "prefixItems" in part || Array.isArray(part.items)), "a reference or a tuple");
        assert.ok(part.items || ![part.type].flat().includes("array"), "an array with no items");
      }

      const sent = compileSchema(parameters);
      for (const value of values.map(plain)) {
        // Properties with no type stand for an object.
        const fits = isWrapped || value?.constructor === Object;
        if (!fits || original(value, "").length > 0) continue;
        allowed++;
        assert.deepEqual(sent(isWrapped ? { value } : value, ""), []);
      }
    }),
    { seed: 12, numRuns: 120 },
  );
  assert.ok(allowed > 300, `only ${allowed} values met their schemas`);
});

test("what is sent keeps the shape, and says in words what it cannot keep", () => {
  const schema = object(
    {
      at: { $ref: "point.json", description: "Where." },
      kids: list({ $ref: "#" }),
      id: { type: "string", pattern: "^a" },
    },
    {
      $id: "https://example.org/tree.json",
      required: ["at"],
      $defs: { point: { $id: "point.json", ...list([{ type: "number" }]), additionalItems: false } },
    },
  );
  assert.deepEqual(
    toolSchemaFor(schema).parameters,
    object(
      {
        at: {
          ...list({ type: "number" }),
          description: 'Where. Also: {"items":false,"prefixItems":[{"type":"number"}]}',
        },
        kids: list({ type: "object", description: 'The same schema as "shape 1".' }),
        id: { type: "string", description: 'Also: {"pattern":"^a"}' },
      },
      { required: ["at"], description: 'This is "shape 1".' },
    ),
  );
});

test("references that double at each level do not make what is sent grow with them", () => {
  const level = (depth: number) => ({ $ref: `#/$defs/${depth}` });
  const levels = Array.from({ length: 40 }, (_, depth) => object({ a: level(depth + 1), b: level(depth + 1) }));
  const { parameters } = toolSchemaFor({ ...level(0), $defs: { ...levels, 40: { type: "string" } } });
  assert.ok(text(parameters).length < 100_000);
});

test("arrays and objects are taken as strings of JSON at any depth, and strings stay strings", async () => {
  const { shape } = fc.letrec((tie) => ({
    shape: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom({ enum: ["[1]"], type: "string" }, { type: "number" }, { const: "{}" }),
      tie("shape").map(list),
      fc.dictionary(name, tie("shape"), { maxKeys: 3 }).map((properties) => object(properties)),
    ),
  }));
  await fc.assert(
    fc.property(shape, fc.array(fc.boolean(), { minLength: 20 }), (schema: any, coins) => {
      const value = sampleOf(schema);
      const encoded = JSON.parse(text(value), (_key, part) =>
        part instanceof Object && coins.pop() ? text(part) : part,
      );
      assert.deepEqual(compileAnswerReader(schema)(encoded, ""), { value, problems: [] });
    }),
    { seed: 12, numRuns: 100 },
  );
});

test("a string is parsed only if the schema refuses it and takes what it holds", () => {
  const [string, numbers] = [{ type: "string" }, list({ type: "number" })];
  const either = { anyOf: [object({ a: numbers, b: numbers }), object({ a: string, b: numbers })] };
  const read = (schema: any, value: unknown) => compileAnswerReader(schema)(value, "value");
  assert.deepEqual(read({ type: ["string", "array"] }, "[1]"), { value: "[1]", problems: [] });
  assert.deepEqual(read({}, "[1]"), { value: "[1]", problems: [] });
  assert.deepEqual(read(either, { a: "[1]", b: "[2]" }), { value: { a: "[1]", b: [2] }, problems: [] });
  assert.deepEqual(read(numbers, '["x"]'), { value: '["x"]', problems: ['value[0] must be number, but is "x".'] });
  assert.deepEqual(read({ type: "number" }, "3").problems, ['value must be number, but is "3".']);
  assert.match(read(numbers, "[1,").problems.join(), /value holds broken or cut-off JSON/);
});
