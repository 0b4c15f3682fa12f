import type { AnyNode } from "acorn";
import * as acornPlugin from "prettier/plugins/acorn";
import * as estreePlugin from "prettier/plugins/estree";
import { format } from "prettier/standalone";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { parseScript, type Script } from "./parse.ts";

const OPTIONS = {
  parser: "acorn",
  plugins: [acornPlugin, estreePlugin],
  printWidth: 120,
  quoteProps: "preserve",
  // A template tagged as Markdown or HTML is a prompt like any other.
  embeddedLanguageFormatting: "off",
} satisfies Parameters<typeof format>[1];

/** prettier sometimes lays its own output out differently again. */
const MAX_PASSES = 5;

const operandsOf = (node: AnyNode, operator: string): AnyNode[] =>
  node.type === "LogicalExpression" && node.operator === operator
    ? [node.left, node.right].flatMap((side) => operandsOf(side, operator))
    : [node];

/** Leaves out what is only spelling: places, quotes, stray semicolons, the order of flags, the brackets in a && (b && c). */
function essence(key: string, value: AnyNode | AnyNode[] | null): unknown {
  if (key === "start" || key === "end" || key === "range" || key === "directive") return undefined;
  if (Array.isArray(value)) return value.filter((node) => node?.type !== "EmptyStatement");
  if (value?.type === "LogicalExpression") return { [value.operator]: operandsOf(value, value.operator) };
  if (value?.type === "Literal") return `${typeof value.value} ${value.value}`;
  return value;
}

/** The source in the standard layout. It is checked to be the same program, with the same text in every string. */
export async function layOut(script: Script): Promise<string> {
  const refuse = (why: string) => new WorkflowError("invalid_script", `Cannot format ${script.path}: ${why}`);
  let text = script.text;
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    const next = await format(text, OPTIONS).catch((error) => {
      throw refuse(messageOf(error));
    });
    if (next === text) {
      const [before, after] = [script, parseScript(text, script.path)].map(({ tree }) => JSON.stringify(tree, essence));
      if (before !== after) throw refuse("more than its layout would change. It is left as it is.");
      return text;
    }
    text = next;
  }
  throw refuse("its layout does not settle. It is left as it is.");
}
