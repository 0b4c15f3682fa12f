// QuickJS does not tell its host of a rejection that nobody handles, and an async function's promise passes through no
// code that we could replace. So each async function is put inside a plain one, which has its name and its length, and
// shows its promise to guest/strays.mjs. That adds no await, so the script's steps keep their order.
import { type AnyNode, type Function as FunctionNode, type Program, tokenizer } from "acorn";
import { fullAncestor } from "acorn-walk";

interface Edit {
  start: number;
  end: number;
  text: string;
}

type Range = Pick<AnyNode, "start" | "end">;

// The marks let the guest give a function's own text back from toString().
const added = (at: number, code: string): Edit => ({ start: at, end: at, text: ` /*__added*/${code} /*__end*/` });
const hidden = (source: string, { start, end }: Range): Edit => ({
  start,
  end,
  text: `/*__hidden ${source.slice(start, end)}*/`,
});

/** The first such token in a stretch that has only keywords, punctuation and comments. */
function tokenIn(source: string, from: number, to: number, token: string): Range {
  const stretch = source.slice(from, to);
  for (const { start, end } of tokenizer(stretch, { ecmaVersion: "latest" })) {
    if (stretch.slice(start, end) === token) return { start: from + start, end: from + end };
  }
  throw new Error(`There is no "${token}" in "${stretch}".`);
}

/** As many as the function's `length` counts. */
function placeholdersFor({ params }: FunctionNode): string[] {
  const firstOptional = params.findIndex(({ type }) => type === "AssignmentPattern" || type === "RestElement");
  return params.slice(0, firstOptional < 0 ? undefined : firstOptional).map((_, index) => `__${index}`);
}

/** `async x => y` becomes `(__0, ...__rest) => { return __watchPromise((async x => y)(__0, ...__rest)) }`. */
function wrapArrow(node: FunctionNode, ancestors: AnyNode[]): Edit[] {
  const params = [...placeholdersFor(node), "...__rest"];
  // A bracket at the start of a statement would continue a line before it that has no semicolon.
  const isFirst = ancestors.some(({ type, start }) => type === "ExpressionStatement" && start === node.start);
  return [
    added(node.start, `${isFirst ? "void 0, " : ""}(${params}) => { return __watchPromise((`),
    added(node.end, `)(${params})) }`),
  ];
}

/** The name goes to the outer function, so that it is hoisted, and a recursive call is watched too. */
function wrapFunction(source: string, node: FunctionNode): Edit[] {
  return [
    added(node.start, `function ${node.id?.name ?? ""}(${placeholdersFor(node)}) { return __watchPromise((`),
    ...(node.id ? [hidden(source, node.id)] : []),
    added(node.end, ").apply(this, arguments)) }"),
  ];
}

/** The inner function is an arrow, which keeps the method's `super`. */
function wrapMethod(source: string, node: FunctionNode, member: Range & { key: Range; static?: boolean }): Edit[] {
  const keyword = tokenIn(source, member.start, member.key.start, "async");
  const bracket = tokenIn(source, node.params.at(-1)?.end ?? node.start, node.body.start, ")");
  return [
    // In a class, the keyword may have been all that ended the field before it.
    ...(member.static === false ? [added(keyword.start, ";")] : []),
    hidden(source, keyword),
    added(node.start, `(${placeholdersFor(node)}) { return __watchPromise((async `),
    added(bracket.end, "=>"),
    added(node.end, ")(...arguments)) }"),
  ];
}

function editsFor(source: string, node: FunctionNode, ancestors: AnyNode[]): Edit[] {
  if (node.type === "ArrowFunctionExpression") return wrapArrow(node, ancestors);
  const parent = ancestors.at(-2);
  const isMethod = parent?.type === "MethodDefinition" || (parent?.type === "Property" && parent.method);
  return isMethod && parent.value === node ? wrapMethod(source, node, parent) : wrapFunction(source, node);
}

/** The text with each async function watched, and every line where it was. The guest watches generators by itself. */
export function watchStrays(source: string, tree: Program): string {
  const edits: Edit[] = [];
  fullAncestor(tree, (node, _state, ancestors) => {
    if (node.type.includes("Function") && "async" in node && node.async && !node.generator)
      edits.push(...editsFor(source, node, ancestors));
  });
  // The walk meets inner functions first, which is the order of edits at one place.
  edits.sort((a, b) => a.start - b.start);
  const parts = edits.map(({ start, text }, index) => source.slice(edits[index - 1]?.end ?? 0, start) + text);
  return parts.join("") + source.slice(edits.at(-1)?.end ?? 0);
}
