import type { AnyNode, Program } from "acorn";
import { fullAncestor } from "acorn-walk";
import { analyze, type Scope } from "eslint-scope";
import { didYouMean } from "../common/text.ts";
import { GLOBALS, MISSING_GLOBALS } from "./globals.ts";

export interface UndefinedName {
  name: string;
  /** Of a use that is certain if there is one, and otherwise of the first. */
  offset: number;
  /** Every run that does not fail sooner fails there. */
  isCertain: boolean;
  /** It compares the name with all those in scope, so it is worked out only for what is shown. */
  fix(): string;
}

/** These evaluate each of their parts, and catch nothing. */
const UNCONDITIONAL =
  /^(Program|(Expression|Return|Throw|Block)Statement|VariableDeclarat.*|(Call|New|Member|Await|Array|Object|Binary|Unary|Update|Sequence)Expression|Property|SpreadElement|TemplateLiteral)$/;

function alwaysEvaluates(parent: AnyNode, child: AnyNode): boolean {
  if (parent.type === "AssignmentExpression") return parent.operator === "=" || parent.left === child;
  if (parent.type === "IfStatement" || parent.type === "ConditionalExpression") return parent.test === child;
  if (parent.type === "LogicalExpression") return parent.left === child;
  if (parent.type === "ForOfStatement") return parent.right === child;
  return UNCONDITIONAL.test(parent.type);
}

/** The property that is named in `object.name` or `object["name"]`. */
function propertyOf(node: AnyNode | undefined): string | undefined {
  if (node?.type !== "MemberExpression") return undefined;
  if (node.computed) return node.property.type === "Literal" ? String(node.property.value) : undefined;
  return node.property.type === "Identifier" ? node.property.name : undefined;
}

/** How the script uses the identifiers that it does not declare. */
function usesOf(tree: Program, undeclared: ReadonlySet<unknown>) {
  /** Tested with typeof, or reached through globalThis: the script knows that they may be missing, or makes them. */
  const excused = new Set<string | undefined>();
  const unconditional = new Set<unknown>();
  let firstExit = Number.POSITIVE_INFINITY;
  fullAncestor(tree, (node, _state, ancestors) => {
    if (node.type === "ReturnStatement" && !ancestors.some(({ type }) => type.includes("Function")))
      firstExit = Math.min(firstExit, node.end);
    if (node.type !== "Identifier" || !undeclared.has(node)) return;
    const parent = ancestors.at(-2);
    if (parent?.type === "UnaryExpression" && parent.operator === "typeof") excused.add(node.name);
    else if (node.name === "globalThis") excused.add(propertyOf(parent));
    else if (ancestors.slice(1).every((child, index) => alwaysEvaluates(ancestors[index] as AnyNode, child)))
      unconditional.add(node);
  });
  return {
    // As in Object.assign(globalThis, helpers), any name may then be defined.
    isExcused: (name: string) => excused.has(name) || excused.has(undefined),
    isAlwaysReached: (node: AnyNode) => unconditional.has(node) && node.start < firstExit,
  };
}

const namesIn = (scope: Scope | null): string[] =>
  scope ? [...scope.variables.map(({ name }) => name), ...namesIn(scope.upper)] : GLOBALS;

const fixFor = (name: string, scope: Scope) =>
  MISSING_GLOBALS.get(name) ?? (didYouMean(name, namesIn(scope)).trim() || "Declare it, or pass the value in args.");

/** A script is a function's body, and the global object inherits as any other does. */
const isProvided = (name: string) => GLOBALS.includes(name) || name === "arguments" || name in Object.prototype;

function undefinedNamesIn(tree: Program): UndefinedName[] {
  const options = { ecmaVersion: 2025, sourceType: "module", ignoreEval: true } as const;
  const references = analyze(tree as Parameters<typeof analyze>[0], options).globalScope?.through ?? [];
  const missing = references.filter(({ identifier }) => !isProvided(identifier.name));
  if (missing.length === 0) return [];

  const { isExcused, isAlwaysReached } = usesOf(tree, new Set(references.map(({ identifier }) => identifier)));
  const uses = missing
    .filter(({ identifier }) => !isExcused(identifier.name))
    .map(({ identifier, from }) => ({
      name: identifier.name,
      offset: (identifier as AnyNode).start,
      isCertain: isAlwaysReached(identifier as AnyNode),
      fix: () => fixFor(identifier.name, from),
    }))
    .sort((a, b) => a.offset - b.offset);
  return [...Map.groupBy(uses, ({ name }) => name).values()].flatMap(
    (same) => same.find(({ isCertain }) => isCertain) ?? same.slice(0, 1),
  );
}

/** Each name once, in the order of the source. */
export function findUndefinedNames(tree: Program): UndefinedName[] {
  try {
    return undefinedNamesIn(tree);
  } catch (error) {
    // The analysis takes more stack than the parser, and a script may be deep enough to fall between the two.
    if (error instanceof RangeError) return [];
    throw error;
  }
}
