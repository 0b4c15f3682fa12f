import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { parseDuration } from "../../runtime/common/duration.ts";

const RUNS = { seed: 1, numRuns: 300 };
const SECONDS = { w: 7 * 24 * 3600, d: 24 * 3600, h: 3600, m: 60, s: 1, ms: 0.001 };
const gap = fc.constantFrom("", " ");

const part = fc
  .record({
    quarters: fc.nat(4000),
    unit: fc.constantFrom(...Object.keys(SECONDS)),
    isUpper: fc.boolean(),
    before: gap,
    after: gap,
  })
  .map(({ quarters, unit, isUpper, before, after }) => ({
    text: `${quarters / 4}${before}${isUpper ? unit.toUpperCase() : unit}${after}`,
    ms: (quarters / 4) * (SECONDS[unit] * 1000),
  }));
const parts = fc.array(part, { minLength: 1, maxLength: 5 });
const textOf = (all: { text: string }[]) => all.map(({ text }) => text).join("");

test("a duration is the sum of its parts, in any letter case and with stray spaces", async () => {
  const property = fc.property(parts, gap, (all, lead) => {
    assert.equal(parseDuration(lead + textOf(all)), Math.round(all.reduce((sum, { ms }) => sum + ms, 0)));
  });
  await fc.assert(property, RUNS);
});

test("text that is a duration only in part is none", async () => {
  const stray = fc.constantFrom("-", "+", ".", ",", "1,", "1e", "1 ", "x", "5y", "5min", "5 months", "5hs");
  const property = fc.property(fc.array(part, { maxLength: 2 }), stray, parts, (first, odd, last) => {
    assert.equal(parseDuration(textOf(first) + odd + textOf(last)), undefined);
    assert.equal(parseDuration(textOf(last) + odd), undefined);
  });
  await fc.assert(property, RUNS);
  for (const text of ["", " ", "90", "h"]) assert.equal(parseDuration(text), undefined, `"${text}"`);
});
