import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { choicesOf, readAnswer } from "../../runtime/script/answer.ts";

const RUNS = { seed: 15, numRuns: 100 };

test("each choice's label gives that choice, however alike they are", async () => {
  const value = fc.constantFrom<unknown>(
    "a",
    "A",
    " a",
    "",
    "1",
    1,
    '"1"',
    "true",
    true,
    "yes",
    null,
    "null",
    [1],
    "[1]",
  );
  const property = fc.property(fc.uniqueArray(value, { minLength: 1 }), (values) => {
    const schema = { enum: values };
    assert.deepEqual(
      choicesOf(schema)?.map(([label]) => readAnswer(label, schema)),
      values,
    );
  });
  await fc.assert(property, RUNS);
});

test("a question with no schema gets the very text that was typed", async () => {
  const text = fc.oneof(fc.string(), fc.json());
  await fc.assert(
    fc.property(text, (typed) => assert.equal(readAnswer(typed, undefined), typed)),
    RUNS,
  );
});
