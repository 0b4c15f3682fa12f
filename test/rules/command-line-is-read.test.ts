import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { argsOf } from "../../runtime/commands/args.ts";
import { parseLine, parseWords, unquoteJson, withFlagsLast } from "../../runtime/commands/line.ts";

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

test("quotes around the whole of the args only hold them together", async () => {
  const argsIn = (rest: string, isSplit = false) => argsOf({ flags: new Map(), words: [], rest, isSplit }, {} as any);
  for (const typed of ['"my src"', "'my src'", "“my src”"]) assert.equal(await argsIn(typed), "my src");
  for (const typed of ['"a" or "b"', '"open', "it's"]) assert.equal(await argsIn(typed), typed);
  assert.equal(await argsIn('""'), undefined);
  assert.equal(await argsIn('"src"', true), '"src"', "a shell has taken its own off");
});

test("JSON loses the quotes that a shell would need", () => {
  assert.equal(unquoteJson(`'{"dir":"it's"}'`), `{"dir":"it's"}`);
  for (const text of ["'fix it'", "'[urgent] fix it'", '"{}"']) assert.equal(unquoteJson(text), text);
});

test("a shell's flags mean the same wherever they stand, and its other words stay exact", async () => {
  const plain = fc.string({ unit: "grapheme" }).filter((text) => !/^[-—–]/.test(text));
  await fc.assert(
    fc.property(
      fc.array(plain, { minLength: 1 }),
      plain,
      fc.nat(),
      fc.nat(),
      fc.boolean(),
      (words, model, a, b, joins) => {
        const given = words
          .map((text) => [text])
          .toSpliced(a % (words.length + 1), 0, joins ? [`--model=${model}`] : ["--model", model])
          .toSpliced(b % (words.length + 2), 0, ["--json"])
          .flat();
        const ordered = withFlagsLast([...given, "--", "--max-cost"], FLAGS);
        assert.deepEqual(ordered.slice(0, words.length), words);
        const parsed = parseWords(ordered, FLAGS, 1);
        assert.deepEqual(Object.fromEntries(parsed.flags), { model, json: "" });
        assert.deepEqual(parsed.words, words.slice(0, 1));
        assert.equal(parsed.rest, [...words.slice(1), "--max-cost"].join(" "));
      },
    ),
    RUNS,
  );
});

test("a shell's word that looks like a flag never becomes args in silence", () => {
  for (const word of ["--max-cots", "-max-cost", "-y", "--max-cost 2", "--json=no", "--model"]) {
    assert.throws(() => parseWords(["audit", "src", word], FLAGS, 1), { kind: "usage" }, word);
  }
  assert.equal(parseWords(["audit", "-5"], FLAGS, 1).rest, "-5");
});
