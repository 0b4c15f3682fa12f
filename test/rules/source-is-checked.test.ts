import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { normalizeArgs } from "../../runtime/script/args.ts";
import { findCallSites } from "../../runtime/script/call-sites.ts";
import { parseScript } from "../../runtime/script/parse.ts";

const RUNS = { seed: 7, numRuns: 200 };
const META = 'export const meta = { name: "a", description: "b" }\n';
const parse = (source) => parseScript(source, "w.js");
const optionsIn = (body) => findCallSites(parse(META + body).tree).agents.map(({ options }) => options);
const asJson = (value) => JSON.parse(JSON.stringify(value));

test("any JSON written as a literal is read back as it was", async () => {
  await fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "binary" }), (value) => {
      const text = JSON.stringify(value);
      assert.deepEqual(optionsIn(`agent("p", { schema: ${text} })`), [{ schema: JSON.parse(text) }]);
      assert.deepEqual(optionsIn(`const S = ${text}; agent("p", { schema: S })`), [{ schema: JSON.parse(text) }]);
    }),
    RUNS,
  );
});

test("a BOM, a shebang, comments and line endings change nothing, and an error keeps its line", async () => {
  const preface = fc.array(fc.constantFrom("", "// import x", "/* export const meta = 1 */", '"use strict";', "\t"));
  const dress = fc.tuple(fc.boolean(), fc.boolean(), preface, fc.constantFrom("\n", "\r\n", "\r"));
  await fc.assert(
    fc.property(dress, ([hasBom, hasShebang, comments, ending]) => {
      const lines = [...(hasShebang ? ["#!/usr/bin/env node"] : []), ...comments, META.trim()];
      const sourceWith = (last) => (hasBom ? "\uFEFF" : "") + [...lines, last].join(ending);
      const script = parse(sourceWith("return 1"));
      assert.deepEqual(script.meta, parse(META).meta);
      assert.equal(script.body.split("\n")[lines.length], "return 1");
      assert.throws(() => parse(sourceWith('import "x"')), { line: lines.length + 1 });
    }),
    RUNS,
  );
});

test("no text in a prompt or a comment gets a script refused", async () => {
  const word = fc.constantFrom(
    "import fs from 'fs'",
    "export default",
    "Date.now()",
    "agent(1)",
    "`${",
    "*/",
    ": string",
  );
  await fc.assert(
    fc.property(fc.array(fc.oneof(word, fc.string())), (words) => {
      const text = words.join(" ");
      assert.deepEqual(optionsIn(`// ${text}\nawait agent(${JSON.stringify(text)})`), [{}]);
    }),
    RUNS,
  );
});

test("a damaged source is accepted, or refused with its place: nothing else is thrown", async () => {
  const source = `${META}const r = await parallel([1, 2].map((n) => () => agent(\`p \${n}\`, { model: "m" })))\nreturn { r }`;
  await fc.assert(
    fc.property(fc.nat(source.length), fc.nat(12), fc.string({ maxLength: 4 }), (at, length, inserted) => {
      try {
        findCallSites(parse(source.slice(0, at) + inserted + source.slice(at + length)).tree);
      } catch (error) {
        assert.equal(error.kind, "invalid_script");
        assert.match(error.message, /^w\.js:\d+:\d+: .+\n {2}.*\n +\^$/);
      }
    }),
    { ...RUNS, numRuns: 1000 },
  );
});

test("each refusal gives the line and what to write instead", () => {
  const metaWith = (rest) => `export const meta = { name: "a", description: "b", ${rest} }`;
  for (const [source, expected] of [
    [`${META}export default async function main(ctx) {}`, /:2:1: .*steps at the top level.*\n {2}export default async/],
    [`${META}import "./util.js"`, /:2:1: A workflow cannot import\. Copy the helper/],
    [`${META}const fs = await import("fs")`, /:2:18: A workflow cannot import/],
    [`${META}log(import.meta.url)`, /:2:5: A workflow cannot import/],
    [`${META}export function helper() {}`, /:2:1: .*Remove "export"/],
    [`${META}const n: number = 1`, /:2:8: .*TypeScript/],
    [`${META}interface Finding { line: number }`, /:2:1: .*TypeScript/],
    [`${META.trim()} as const`, /:1:\d+: .*TypeScript/],
    [`${META}if (`, /:2:5: .*Correct the syntax/],
    [`const N = 1\n${META}`, /:1:1: .*Move meta above/],
    ['const meta = { name: "a" }\nexport { meta }', /:2:1: .*Begin with: export const meta/],
    ["", /Begin with: export const meta/],
    [metaWith("whenToUse: `${1}`"), /must be a literal/],
    [metaWith("phases: [...list]"), /must be a literal/],
    [metaWith("get phases() { return [] }"), /must be a literal/],
    [metaWith("phases: [{ detail: 'x' }]"), /meta\.phases\[0\]\.title is missing/],
    [
      metaWith("pi: { maxConcurency: 2 }"),
      /meta\.pi\.maxConcurency is not a known key\. Did you mean "maxConcurrency"/,
    ],
    [metaWith("pi: { maxNestingDepth: 65 }"), /maxNestingDepth must be <= 64/],
    ['export const meta = { name: "a" }', /meta\.description is missing/],
    [`${META}// ${"x".repeat(1 << 20)}`, /larger than 1 MiB/],
    [`${META}args${".a".repeat(100_000)}`, /nested too deeply/],
  ] as const) {
    assert.throws(() => parse(source), { kind: "invalid_script", message: expected });
  }
});

test("meta takes wrapped text, sums of time, unknown keys and every form of phase", () => {
  const { meta } = parse(`export const meta = {
    'name': "a", description: "one " + \`two\`, version: -1, tags: ["x"], pi: { timeoutMs: 30 * 60_000 },
    phases: ["A", { title: "B", detail: "d", model: "m", agents: 3 }, { name: "C", description: "e", model: null },
      { title: "D", model: "Sonnet + opus" }], whenToUse: ["this", "that"],
  }`);
  assert.deepEqual(asJson(meta), {
    name: "a",
    description: "one two",
    pi: { timeoutMs: 1_800_000 },
    phases: [{ title: "A" }, { title: "B", detail: "d", model: "m" }, { title: "C", detail: "e" }, { title: "D" }],
    whenToUse: "this; that",
  });
});

test("an option counts as a literal only where nothing can replace it", () => {
  for (const [body, expected] of [
    ['agent("p", { model: "m", ...rest })', [{}]],
    ['agent("p", { ...rest, model: "m" })', [{ model: "m" }]],
    ['let model = "m"; agent("p", { model })', [{}]],
    ['const model = "m"; const ask = ({ model }) => agent("p", { model })', [{}]],
    ['const OPTIONS = { model: "m" }; agent("p", OPTIONS)', [{ model: "m" }]],
    ['const S = { enum: [] }; S.enum.push("a"); agent("p", { schema: S })', [{}]],
    ['const O = { model: "m" }; if (args) O.model = args; agent("p", O)', [{}]],
    ['const O = { model: "m" }; (O) => Object.assign(O, args); agent("p", O)', [{ model: "m" }]],
    ['list.map((agent) => agent("p", { model: "m" })); agent("p")', [{}]],
  ] as const) {
    assert.deepEqual(asJson(optionsIn(body)), expected, body);
  }
});

test("args are parsed once if they are a JSON object or array, and otherwise left alone", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const text = JSON.stringify(value);
      assert.deepEqual(normalizeArgs(text), value instanceof Object ? JSON.parse(text) : text);
    }),
    RUNS,
  );
  assert.equal(normalizeArgs("[urgent] fix it"), "[urgent] fix it");
  assert.throws(() => normalizeArgs("x".repeat(17 << 20)), /larger than 16 MiB/);
});
