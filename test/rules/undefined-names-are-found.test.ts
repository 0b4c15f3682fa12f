import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import { script } from "../../dev/lab/lab.ts";
import { GLOBALS, MISSING_GLOBALS } from "../../runtime/script/globals.ts";
import { parseScript } from "../../runtime/script/parse.ts";
import { findUndefinedNames } from "../../runtime/script/undefined-names.ts";
import { play } from "../support/play.ts";

const namesIn = (body: string) => findUndefinedNames(parseScript(script(`;${body}`), "test.js").tree);
const AsyncFunction: any = (async () => {}).constructor;

test("the globals that the check knows are exactly the sandbox's", async () => {
  const { value } = await play("Intl; return Object.getOwnPropertyNames(globalThis)");
  assert.deepEqual(GLOBALS.toSorted(), value.toSorted());
  assert.deepEqual(
    GLOBALS.filter((name) => MISSING_GLOBALS.has(name)),
    [],
  );
});

const name = fc.constantFrom("aa", "bb", "cc");

/** Programs over three names. Without `extra`, each of their statements runs. */
function programs(use: (name: string) => string, extra: ((name: string, inner: string) => string)[] = []) {
  const shapes = [
    (_x, inner) => `{ ${inner} }`,
    (x, inner) => `{ const ${x} = 1; { ${inner} } }`,
    (x, inner) => `(() => { { var ${x} = 1 } ${inner} })();`,
    (x, inner) => `((${x}) => { ${inner} })(1);`,
    (x, inner) => `(({ key: [${x}] }) => { ${inner} })({ key: [1] });`,
    (x, inner) => `((given = () => { ${inner} }) => { var ${x} = 1; given() })();`,
    (x, inner) => `(function ${x}() { ${inner} })();`,
    (x, inner) => `{ { ${inner} } function ${x}() {} }`,
    (x, inner) => `{ class ${x} { static { ${inner} } } }`,
    (x, inner) => `for (const ${x} of [1]) { ${inner} }`,
    (x, inner) => `try { throw 1 } catch (${x}) { ${inner} }`,
    (x, inner) => `({ ${x}: "${x}" }).${x}; ${inner}`,
    ...extra,
  ];
  return fc.letrec<{ block: string; statement: string }>((tie) => ({
    block: fc.array(tie("statement"), { minLength: 1, maxLength: 3 }).map((statements) => statements.join("\n")),
    statement: fc.oneof(
      { maxDepth: 3 },
      name.map(use),
      fc.tuple(fc.constantFrom(...shapes), name, tie("block")).map(([shape, x, inner]) => shape(x, inner)),
    ),
  })).block;
}

test("a name is reported exactly if JavaScript finds it undefined", async () => {
  const property = fc.asyncProperty(
    programs((x) => `try { ${x} } catch { log("${x}") }`),
    async (body) => {
      const thrown = new Set();
      await new AsyncFunction("log", `"use strict"; ${body}`)((x: string) => thrown.add(x));
      assert.deepEqual(new Set(namesIn(body).map(({ name }) => name)), thrown);
    },
  );
  await fc.assert(property, { seed: 16, numRuns: 200 });
});

test("a use is called certain only if the script fails whatever its args", async () => {
  const branches = [
    (_x, inner) => `if (args) { ${inner} }`,
    (x) => `args && ${x};`,
    (x) => `args ? ${x} : 1;`,
    (x) => `(args || null)?.toString(${x});`,
    (x) => `{ let value = args; value ||= ${x} }`,
    (x) => `{ const { value = ${x} } = { value: args || undefined } }`,
    (_x, inner) => `try { ${inner} } catch {}`,
    (_x, inner) => `out${inner.length}: { if (args) break out${inner.length}; ${inner} }`,
    (_x, inner) => `while (args) { ${inner} break }`,
  ];
  let certain = 0;
  const property = fc.asyncProperty(
    fc.constantFrom("", "if (args) return;"),
    programs((x) => `${x};`, branches),
    async (start, rest) => {
      const body = start + rest;
      if (!namesIn(body).some(({ isCertain }) => isCertain)) return;
      certain++;
      for (const args of [true, false])
        await assert.rejects(new AsyncFunction("args", `"use strict"; ${body}`)(args), ReferenceError);
    },
  );
  await fc.assert(property, { seed: 16, numRuns: 300 });
  assert.ok(certain > 30, `only ${certain} programs had a certain use`);
});

test("guards, globals that the script makes, and text are left alone", () => {
  for (const body of [
    'if (typeof process !== "undefined") log(process.env)',
    "return typeof cwd === 'string' ? cwd : '.'",
    "globalThis.total = 1; return total",
    'globalThis["total"] = 1; return total',
    "Object.assign(globalThis, { total: 1 }); return total",
    "return [meta.name, arguments.length, toString, new Intl.Collator()] // resuts",
    "class A { #glob = 1; fs = 2; exec() { return this.#glob } }; return agent(`use require and fs`)",
  ])
    assert.deepEqual(namesIn(body), [], body);
});

test("the fix names what was meant", () => {
  for (const [body, fix] of Object.entries({
    "const results = []; return resuts": /Did you mean "results"/,
    "return paralel([])": /Did you mean "parallel"/,
    "{ const found = 1 } return found": /Declare it/,
    'glob("*")': /agent\.files/,
    'fs.readFileSync("a")': /agent\.read/,
    'require("fs")': /agent\.files.*agent\.read.*agent\.exec/,
    'exec("ls")': /agent\.exec.*shell permission/,
  }))
    assert.match(namesIn(body)[0].fix(), fix, body);
});

test("an expression too deep to analyse does not keep its script from running", () => {
  const { tree } = parseScript(script("return 1"), "test.js");
  const statement: any = tree.body[1];
  for (let depth = 0; depth < 50_000; depth++)
    statement.argument = { type: "UnaryExpression", operator: "-", argument: statement.argument };
  assert.deepEqual(findUndefinedNames(tree), []);
});
