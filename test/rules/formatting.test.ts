import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as fc from "fast-check";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { layOut } from "../../runtime/script/layout.ts";
import { parseScript, readScript } from "../../runtime/script/parse.ts";

const META = "export const meta={name:'x',\"description\":`y`}\n";
const parsed = (source: string) => parseScript(source, "x.js");

/** Stricter than the formatter's own check: only places and the spelling of literals are left out. */
const treeOf = (source: string) =>
  JSON.stringify(parsed(source).tree, (key, value) => {
    if (key === "start" || key === "end" || key === "range") return undefined;
    return value?.type === "Literal" ? [value.value] : value;
  });

async function promptsOf(source: string) {
  const prompts: string[] = [];
  const AsyncFunction = (async () => {}).constructor as any;
  const agent = (prompt: string) => prompts.push(prompt);
  const run = new AsyncFunction("agent", "markdown", "html", "__watchPromise", parsed(source).body);
  await run(agent, String.raw, String.raw, (promise: unknown) => promise);
  return prompts;
}

const pieces = [
  "  ",
  "\t",
  "\n",
  "\n\n\n",
  " \n",
  "'",
  '"',
  "`",
  "\\",
  "${",
  "*  a",
  "# b",
  "<p>c</p>",
  "é😀",
  "long ".repeat(30),
];
const words = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(""));
const gap = fc.constantFrom("", " ", "   ", "\n", "\r\n\t", " /* why */ ");
const inTemplate = words.map((text) => text.replace(/[`\\$]/g, "\\$&"));

const { text, statement } = fc.letrec<{ text: string; statement: string }>((tie) => ({
  text: fc.oneof(
    { maxDepth: 3 },
    words.map((value) => JSON.stringify(value)),
    words.map((value) => `'${JSON.stringify(value).slice(1, -1).replaceAll("'", "\\'")}'`),
    fc
      .tuple(fc.constantFrom("", "markdown", "html", "/* HTML */"), inTemplate, gap, tie("text"), inTemplate)
      .map(([tag, before, space, inner, tail]) => `${tag}\`${before}\${${space}${inner}}${tail}\``),
    fc.tuple(tie("text"), gap, tie("text")).map(([left, space, right]) => `(${left}${space}+${right})`),
    fc.tuple(tie("text"), gap).map(([item, space]) => `[${item},${space}1.50,0XF].join(${space}"\\n")`),
    tie("text").map((value) => `JSON.stringify({'a':${value},"b-c":1,2:3})`),
  ),
  statement: fc.oneof(
    { maxDepth: 2 },
    fc.tuple(gap, tie("text")).map(([space, prompt]) => `await agent(${space}${prompt},{label:'a'});`),
    tie("statement").map((inner) => `for(const i of[1,2]){${inner}}`),
    fc.tuple(tie("statement"), gap).map(([inner, space]) => `await(async()=>{${space}${inner}// note\n})();`),
    tie("statement").map((inner) => `if(meta?.name)${inner}else{}`),
  ),
}));

test("formatting keeps the syntax tree and every prompt, and a second time changes nothing", async () => {
  const property = fc.asyncProperty(fc.array(statement, { minLength: 1, maxLength: 3 }), text, async (steps, last) => {
    const source = `${META}${steps.join("\n")}\nreturn agent(${last})`;
    const formatted = await layOut(parsed(source));
    assert.notEqual(formatted, source);
    assert.equal(treeOf(formatted), treeOf(source));
    assert.deepEqual(await promptsOf(formatted), await promptsOf(source));
    assert.equal(await layOut(parsed(formatted)), formatted);
  });
  await fc.assert(property, { seed: 7, numRuns: 60 });
});

test("every bundled script keeps its tree", async () => {
  const folder = join(PACKAGE_ROOT, "workflows");
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".js"));
  assert.ok(files.length > 10);
  for (const script of files.map((name) => readScript(join(folder, name)))) {
    assert.equal(treeOf(await layOut(script)), treeOf(script.source), script.path);
  }
});

test("spellings that prettier tidies are no change of the program", async () => {
  const source = `\uFEFF#!/usr/bin/env pi\r\n'use strict'\r\n${META};;const a=/x/ig,b=0XFFn;return a&&(b&&[,1.0])`;
  const expected = `#!/usr/bin/env pi
"use strict";
export const meta = { name: "x", "description": \`y\` };
const a = /x/gi,
  b = 0xffn;
return a && b && [, 1.0];
`;
  assert.equal(await layOut(parsed(source)), expected);
});
