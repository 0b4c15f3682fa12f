// QuickJS does not tell its host of a rejection that nobody handles, and an async function's promise passes through no
// code that we could replace. So the places where a promise may be left unawaited hand it to guest/strays.mjs.
import type { AnyNode, Program } from "acorn";
import { fullAncestor } from "acorn-walk";

/** A rejection of agent() or workflow() is recorded in any case. */
const GIVE_PROMISES = "parallel pipeline then catch finally all any race reject".split(" ");
/** They call a function, and do nothing with its promise. */
const IGNORE_PROMISES = "forEach map flatMap filter find some every Promise".split(" ");

const isFunction = ({ type }: AnyNode) => type.includes("Function");
const isAsync = (node: AnyNode) => isFunction(node) && "async" in node && node.async;

/** The last word of `name`, `a.name`, or a definition of either. */
function nameOf(node: AnyNode | null | undefined): string | undefined {
  if (!node) return undefined;
  if (node.type === "Identifier" || node.type === "PrivateIdentifier") return node.name;
  if (node.type === "MemberExpression") return nameOf(node.property);
  if (node.type === "AssignmentExpression") return nameOf(node.left);
  return nameOf("key" in node ? node.key : "id" in node ? node.id : undefined);
}

function isSurelyHandled(ancestors: AnyNode[]): boolean {
  const [parent, node] = ancestors.slice(-2) as [AnyNode, AnyNode];
  if (parent.type === "AwaitExpression" || parent.type === "MemberExpression") return true;
  if (parent.type === "CallExpression") return parent.callee === node;
  const owner = ancestors.findLast(isFunction);
  return (parent.type === "ReturnStatement" || parent === owner) && (!owner || isAsync(owner));
}

/** Names are matched without regard to scope: watching what is no promise, or is handled after all, does no harm. */
function placesToWatch(tree: Program): { node: AnyNode; watcher: string }[] {
  const asyncNames = new Set<string | undefined>();
  const calls: { node: AnyNode; callee: AnyNode; parts: AnyNode[]; isHandled: boolean }[] = [];
  fullAncestor(tree, (node, _state, ancestors) => {
    if (isAsync(node)) asyncNames.add(nameOf(node)).add(nameOf(ancestors.at(-2)));
    if (node.type !== "CallExpression" && node.type !== "NewExpression") return;
    calls.push({ node, callee: node.callee, parts: node.arguments, isHandled: isSurelyHandled(ancestors) });
  });
  asyncNames.delete(undefined);
  const isAsyncValue = (node: AnyNode) => isAsync(node) || asyncNames.has(nameOf(node));

  return calls.flatMap(({ node, callee, parts: [first, second], isHandled }) => {
    const name = nameOf(callee) ?? "";
    const givesPromise =
      isAsyncValue(callee) || GIVE_PROMISES.includes(name) || name === "Promise" || (name === "phase" && second);
    const losesPromises = first && IGNORE_PROMISES.includes(name) && isAsyncValue(first);
    return [
      ...(givesPromise && !isHandled ? [{ node, watcher: "__watchPromise" }] : []),
      ...(losesPromises ? [{ node: first, watcher: "__watchPromisesOf" }] : []),
    ];
  });
}

/** The text with those places wrapped, and every line where it was. */
export function watchStrays(text: string, tree: Program): string {
  const insertions = placesToWatch(tree)
    .flatMap(({ node, watcher }) => [
      { at: node.start, words: ` ${watcher}(` },
      { at: node.end, words: ")" },
    ])
    .sort((a, b) => a.at - b.at);
  const parts = insertions.map(({ at, words }, index) => text.slice(insertions[index - 1]?.at ?? 0, at) + words);
  return parts.join("") + text.slice(insertions.at(-1)?.at ?? 0);
}
