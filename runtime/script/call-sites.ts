import type { AnyNode, CallExpression, Program } from "acorn";
import { fullAncestor } from "acorn-walk";
import { keyOf, literalValue, NotLiteral } from "./literal.ts";

/** What the source says about its calls, before any of them runs. */
export interface CallSites {
  /** For each agent() call, those of its options that are written as literals. */
  agents: { offset: number; options: Record<string, unknown> }[];
  /** Each agent.exec() call; `program` is undefined where it is computed. */
  commands: { offset: number; program: unknown }[];
  /** The models and agent types that a call may come to use, as in `isHard ? "opus" : "sonnet"`. */
  maybes: { option: string; value: string }[];
  /** Each workflow() call; `target` is undefined where it is computed. */
  children: { offset: number; target: unknown }[];
  /** A call may use a model that the source does not show. */
  mayHideModels: boolean;
  /** The same for a tool or a command. */
  mayHideTools: boolean;
}

interface Binding {
  scope: AnyNode;
  /** Set for `const name = …`, unless the script goes on to change that value. */
  init: AnyNode | undefined;
}

const isFunction = ({ type }: AnyNode) => type.includes("Function");
const opensScope = (node: AnyNode) =>
  isFunction(node) || /^(Program|BlockStatement|For\w*Statement|CatchClause|SwitchStatement)$/.test(node.type);
const isPattern = ({ type }: AnyNode) => type.endsWith("Pattern") || type === "RestElement";

/** The binding that a name in a pattern declares; none if the pattern is only assigned to. */
function bindingOf(name: AnyNode, ancestors: AnyNode[]): Binding | undefined {
  const at = ancestors.findLastIndex((node) => node !== name && !isPattern(node));
  const owner = ancestors[at];
  if (!owner || !/Declarator|Function|Class|Catch/.test(owner.type)) return undefined;
  const declaration = ancestors[at - 1];
  const kind = owner.type === "VariableDeclarator" && declaration?.type === "VariableDeclaration" && declaration.kind;
  const namesItself = owner.type === "FunctionDeclaration" && owner.id === name;
  const outer = ancestors.slice(0, namesItself ? at : at + 1);
  const scope = outer.findLast(kind === "var" ? isFunction : opensScope) ?? (ancestors[0] as AnyNode);
  const isConstant = owner.type === "VariableDeclarator" && kind === "const" && owner.id === name;
  return { scope, init: (isConstant && owner.init) || undefined };
}

const CHANGING_METHODS = ["push", "unshift", "splice", "pop", "shift", "fill"];

/** What the node changes, or may change, in place. */
function targetOf(node: AnyNode): AnyNode | undefined {
  if (node.type === "AssignmentExpression") return node.left.type === "MemberExpression" ? node.left : undefined;
  if (node.type === "UpdateExpression" || (node.type === "UnaryExpression" && node.operator === "delete"))
    return node.argument;
  if (node.type !== "CallExpression" || node.callee.type !== "MemberExpression") return undefined;
  const { object, property } = node.callee;
  const method = property.type === "Identifier" ? property.name : "";
  return method === "assign" ? node.arguments[0] : CHANGING_METHODS.includes(method) ? object : undefined;
}

const rootOf = (node: AnyNode | undefined): AnyNode | undefined =>
  node?.type === "MemberExpression" ? rootOf(node.object) : node;

const isNamed = (node: AnyNode, name: string) => node.type === "Identifier" && node.name === name;
const isExec = (node: AnyNode) =>
  node.type === "MemberExpression" && !node.computed && isNamed(node.object, "agent") && isNamed(node.property, "exec");

/** As in `agent.call(…)`, `lists.map(agent.exec)` and `globalThis.agent`. */
function isIndirect(node: AnyNode, parent: AnyNode | undefined): boolean {
  if (node.type !== "MemberExpression" || !isNamed(node.object, "agent")) return isNamed(node, "globalThis");
  if (isExec(node)) return parent?.type !== "CallExpression" || parent.callee !== node;
  return node.computed || !["files", "read", "table", "askUser", "report"].some((name) => isNamed(node.property, name));
}

function collect(tree: Program) {
  const bindings = new Map<string, Map<AnyNode, Binding>>();
  const calls: { call: CallExpression; name: string; scopes: AnyNode[] }[] = [];
  const values: { name: string; scopes: AnyNode[] }[] = [];
  const changes: { name: string; scopes: AnyNode[] }[] = [];
  let hasIndirectCalls = false;
  fullAncestor(tree, (node, _state, ancestors, role) => {
    hasIndirectCalls ||= isIndirect(node, ancestors.at(-2));
    const changed = rootOf(targetOf(node));
    if (changed?.type === "Identifier") changes.push({ name: changed.name, scopes: ancestors.filter(opensScope) });
    if (node.type === "Identifier" && role === "VariablePattern") {
      const binding = bindingOf(node, ancestors);
      if (binding) bindings.set(node.name, (bindings.get(node.name) ?? new Map()).set(binding.scope, binding));
    } else if (node.type === "Identifier" && /^(agent|workflow)$/.test(node.name)) {
      const parent = ancestors.at(-2);
      const isCalled = parent?.type === "CallExpression" && parent.callee === node;
      if (!isCalled && parent?.type !== "MemberExpression")
        values.push({ name: node.name, scopes: ancestors.filter(opensScope) });
    } else if (node.type === "CallExpression" && isExec(node.callee)) {
      calls.push({ call: node, name: "agent", scopes: ancestors.filter(opensScope) });
    } else if (node.type === "CallExpression" && node.callee.type === "Identifier") {
      const { name } = node.callee;
      if (name === "agent" || name === "workflow")
        calls.push({ call: node, name, scopes: ancestors.filter(opensScope) });
    }
  });
  const lookUp = (name: string, scopes: AnyNode[]) =>
    scopes.map((scope) => bindings.get(name)?.get(scope)).findLast((binding) => binding);
  for (const { name, scopes } of changes) Object.assign(lookUp(name, scopes) ?? {}, { init: undefined });
  // As in `const ask = agent`, whose calls are not seen.
  const hasAliases = values.some(({ name, scopes }) => !lookUp(name, scopes));
  return { calls: calls.sort((a, b) => a.call.start - b.call.start), lookUp, hasAliases, hasIndirectCalls };
}

export function findCallSites(tree: Program): CallSites {
  const { calls, lookUp, hasAliases, hasIndirectCalls } = collect(tree);
  const sites: CallSites = {
    agents: [],
    commands: [],
    maybes: [],
    children: [],
    mayHideModels: hasAliases,
    mayHideTools: hasAliases || hasIndirectCalls,
  };
  const values = new Map<AnyNode | undefined, unknown>();
  const readOnce = (init: AnyNode | undefined) => {
    if (!values.has(init)) values.set(init, tryLiteral(init));
    return values.get(init);
  };
  for (const { call, name, scopes } of calls) {
    if (lookUp(name, scopes)) continue;
    // A constant counts only if it is a literal by itself, so no chain of names can make the work explode.
    const constant = (identifier: string) => readOnce(lookUp(identifier, scopes)?.init);
    const [first, second] = call.arguments;
    const offset = call.start;
    if (isExec(call.callee)) {
      const word = first?.type === "ArrayExpression" ? first.elements[0] : undefined;
      sites.commands.push({ offset, program: tryLiteral(word ?? undefined, constant) });
      continue;
    }
    if (name === "workflow") {
      const target = tryLiteral(first, constant);
      sites.children.push({ offset, target });
      sites.mayHideModels ||= target === undefined;
      continue;
    }
    const options = literalOptions(second, constant);
    sites.agents.push({ offset, options });
    sites.mayHideModels ||= mayHide(["model", "agentType"], second, constant);
    sites.mayHideTools ||= first?.type === "SpreadElement" || mayHide(["tools", "agentType", "gate"], second, constant);
    for (const property of second?.type === "ObjectExpression" ? second.properties : []) {
      if (property.type !== "Property") continue;
      const option = keyOf(property);
      if ((option !== "model" && option !== "agentType") || options[option] !== undefined) continue;
      const written = property.value;
      const origin = (written.type === "Identifier" && lookUp(written.name, scopes)?.init) || written;
      for (const value of possibleTexts(origin, constant)) sites.maybes.push({ option, value });
    }
  }
  return sites;
}

function mayHide(names: string[], options: AnyNode | undefined, constants: (name: string) => unknown): boolean {
  if (options?.type !== "ObjectExpression") return options !== undefined && !tryLiteral(options, constants);
  return options.properties.some((property) => {
    const key = property.type === "Property" ? keyOf(property) : undefined;
    if (key === undefined || property.type !== "Property") return true;
    return names.includes(key) && tryLiteral(property.value, constants) === undefined;
  });
}

/** The texts that are written in the branches of a choice, or in a constant table. */
function possibleTexts(node: AnyNode, constants: (name: string) => unknown): string[] {
  const among = (...branches: AnyNode[]) => branches.flatMap((branch) => possibleTexts(branch, constants));
  if (node.type === "ConditionalExpression") return among(node.consequent, node.alternate);
  if (node.type === "LogicalExpression")
    return node.operator === "&&" ? among(node.right) : among(node.left, node.right);
  const value =
    node.type === "MemberExpression" && !node.computed && node.property.type === "Identifier"
      ? Object(tryLiteral(node.object, constants))[node.property.name]
      : tryLiteral(node, constants);
  return typeof value === "string" && value ? [value] : [];
}

function tryLiteral(node: AnyNode | undefined, constants?: (name: string) => unknown): unknown {
  try {
    return node && literalValue(node, constants);
  } catch (error) {
    if (error instanceof NotLiteral) return undefined;
    throw error;
  }
}

function literalOptions(node: AnyNode | undefined, constants: (name: string) => unknown): Record<string, unknown> {
  if (node?.type !== "ObjectExpression") return { ...(tryLiteral(node, constants) as object | undefined) };
  const options = new Map<string, unknown>();
  for (const property of node.properties) {
    const key = property.type === "Property" ? keyOf(property) : undefined;
    // A spread or a computed key may replace anything that stands before it.
    if (key === undefined || property.type !== "Property") options.clear();
    else options.set(key, tryLiteral(property.value, constants));
  }
  return Object.fromEntries(options);
}
