import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { readForeign } from "../../runtime/script/foreign.ts";

const META = 'export const meta = { name: "x", description: "y" }\n';
const obstaclesOf = (body: string) => readForeign(META + body, "x.js").obstacles.map(({ what }) => what);

test("what cannot run here is found in the tree", () => {
  const cases = {
    'import a from "b"; await import("c"); import.meta.url': ['import of "b"', "import()", "import.meta"],
    "export const a = 1; export default 2": ["export", "export default"],
    'require("fs"); setTimeout(f, 1); eval("1"); return { process }': ["require", "setTimeout", "eval", "process"],
    "return [Date.now(), new Date, Date(1), Math.random()]": ["Date.now()", "new Date()", "Date()", "Math.random()"],
    "function a(process) { return process.x }\nreturn process.y": ["process"],
    "btoa(new TextEncoder())": ["btoa", "TextEncoder"],
    'import fs from "fs"; fs.readFileSync()': ['import of "fs"'],
  };
  for (const [body, expected] of Object.entries(cases)) assert.deepEqual(obstaclesOf(body), expected, body);
});

test("prompts, comments, keys, a script's own names and guarded uses are no obstacles", () => {
  const bodies = [
    "await agent(`import x from 'y'; process.exit(); Date.now()`) // require('z')",
    "return [args.process, { fs: 1 }, new Date(args.at), Date.parse(args.at), Math.max(1)]",
    "const { fs, path = 1 } = args; for (const module of fs) log(module, path)",
    "return process(1); function process() {}",
    'return typeof process === "undefined" ? "" : process.cwd()',
  ];
  for (const body of bodies) assert.deepEqual(obstaclesOf(body), [], body);
});

test("a script comes out of any fence as it went in, and its lines keep the file's numbers", async () => {
  const lines = fc.array(fc.constantFrom("", "\tlog(1)  ", "/*\n```\n*/", "log(`é\n\t b`)", "// ~~~"), {
    maxLength: 5,
  });
  const [fences, indents] = [fc.constantFrom("````", "~~~"), fc.constantFrom("", "  ", "    ")];
  const property = fc.property(lines, fences, indents, fc.constantFrom("\n", "\r\n"), (body, fence, indent, eol) => {
    const source = `${META}process.exit()\n${body.join("\n")}\n`.replaceAll("\n", eol);
    const block = `${fence}JavaScript title${eol}${source}${fence}`.replace(/^(?=.)/gm, indent);
    const found = readForeign(`\uFEFFSee:${eol}${block}${eol}The end`, "x.md");
    assert.deepEqual([found.source, found.obstacles[0].line], [source, 4]);
    assert.equal(readForeign(source, "x.txt").source, source);
  });
  await fc.assert(property, { seed: 7 });
});

test("a file with several workflows, or with a syntax error, says where", () => {
  const fenced = (code: string) => `\`\`\`js\n${code}\`\`\`\n`;
  assert.throws(() => readForeign(fenced(META).repeat(2), "x.md"), /several workflows, in the fences at lines 1, 4/);
  assert.throws(() => readForeign(`Hi\n${fenced(`${META}let a: string\n`)}`, "x.md"), /x\.md:4:6.*TypeScript/);
  assert.equal(readForeign(fenced(META).replaceAll("\n", "\r"), "x.md").source, META.replace("\n", "\r"));
  assert.throws(() => readForeign("", "x.md"), /has no fenced code block/);
  const quoting = `${META}/*\n${fenced(META)}*/`;
  assert.equal(readForeign(quoting, "x.js").source, quoting);
});
