import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { parseLine, unquoteJson } from "../../runtime/pi/commands/line.ts";

const RUNS = { seed: 7, numRuns: 500 };
const FLAGS = { json: null, model: "<model>", "max-cost": "<usd>" };
const gap = fc.constantFrom(" ", "  ", "\t", "\u00A0", "\n");
const word = fc.stringMatching(/^[a-z0-9./$][a-z0-9./ :=-]{0,12}$/);
const quoted = (text, quote) => (text.includes(" ") ? quote[0] + text + quote.at(-1) : text);

test("flags mean the same before or after the name, however they are typed, and the args stay exact", async () => {
  const style = fc.record({
    dash: fc.constantFrom("--", "—", "–"),
    quote: fc.constantFrom('"', "'", "“”"),
    joint: fc.oneof(gap, fc.constant("=")),
    isUpper: fc.boolean(),
    gap,
  });
  const flags = fc.uniqueArray(fc.tuple(fc.constantFrom(...Object.keys(FLAGS)), word), { selector: ([name]) => name });
  const args = fc.string({ unit: "grapheme" }).filter((text) => !/^\s*(--|[—–])/.test(text));
  await fc.assert(
    fc.property(style, flags, fc.nat(3), word, args, (how, given, position, name, rest) => {
      const typed = given.map(([flag, value]) => {
        const start = how.dash + (how.isUpper ? flag.toUpperCase() : flag);
        return FLAGS[flag] ? start + how.joint + quoted(value, how.quote) : start;
      });
      const line = [...typed.toSpliced(position, 0, quoted(name, how.quote)), rest].join(how.gap);
      assert.deepEqual(parseLine(line, FLAGS, 1), {
        flags: new Map(given.map(([flag, value]) => [flag, FLAGS[flag] ? value : ""])),
        words: [name],
        rest: rest.trim(),
      });
    }),
    RUNS,
  );
});

const noise = fc
  .array(fc.oneof(fc.constantFrom("--", "--json", "--model", "--x", "=", '"', "'", " ", "--constructor"), fc.string()))
  .map((parts) => parts.join(""));

test('after "--" everything is args', async () => {
  await fc.assert(
    fc.property(noise, (text) => assert.equal(parseLine(`audit -- ${text}`, FLAGS, 1).rest, text.trim())),
    RUNS,
  );
});

test("any line is read, or is a usage error", async () => {
  await fc.assert(
    fc.property(noise, (line) => {
      try {
        assert.ok(line.trim().endsWith(parseLine(line, FLAGS, 1).rest));
      } catch (error) {
        assert.equal(error.kind, "usage");
      }
    }),
    RUNS,
  );
});

test("a mistaken flag says what was meant", () => {
  assert.throws(
    () => parseLine("a --modle x", FLAGS, 1),
    /Did you mean "--model"\? If it is part of the args, put "--"/,
  );
  assert.throws(() => parseLine("a --model --json", FLAGS, 1), /--model needs a value/);
  assert.throws(() => parseLine("a --json=no", FLAGS, 1), /--json takes no value/);
});

test("only JSON loses the quotes that a shell would need", () => {
  assert.equal(unquoteJson(`'{"dir":"it's"}'`), `{"dir":"it's"}`);
  for (const text of ["'fix it'", "'[urgent] fix it'", '"{}"']) assert.equal(unquoteJson(text), text);
});
