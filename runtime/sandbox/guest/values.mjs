/** @import { WorkflowSetup } from "../protocol.ts" */
import { bridge, parse, stringify } from "./bridge.mjs";

/** Deeper values would overflow the stack of whatever reads them next. */
const MAX_DEPTH = 500;

/** @type {(path: string, key: string, holder: unknown) => string} */
function pathTo(path, key, holder) {
  if (Array.isArray(holder)) return `${path}[${key}]`;
  return /^[A-Za-z_$][\w$]*$/.test(key) ? `${path}.${key}` : `${path}[${stringify(key)}]`;
}

/** @typedef {{ original: unknown, holder: unknown, key: string, parent: Opened | undefined }} Opened */

/** @type {(name: string, place: Pick<Opened, "key" | "parent">) => string} */
const pathOf = (name, { key, parent }) => (parent ? pathTo(pathOf(name, parent), key, parent.holder) : name);

/** @param {any} value */
function faultOf(value) {
  if (typeof value === "function") return "a function: use the data that it gives";
  if (typeof value === "bigint") return "a BigInt: convert it with Number() or String()";
  if (typeof value === "symbol") return "a symbol: use a string";
  return typeof value === "object" && typeof value?.then === "function" ? "a promise: await it" : undefined;
}

/** JSON.stringify would make "{}" of these, and lose them without a word. */
function withoutLoss(/** @type {unknown} */ value) {
  if (value instanceof Set) return [...value];
  if (value instanceof Map)
    return [...value.keys()].every((key) => !(key instanceof Object)) ? Object.fromEntries(value) : [...value];
  return value instanceof Error ? { ...value, name: value.name, message: value.message } : value;
}

/**
 * A copy of `root` as plain JSON. What JSON cannot hold is an error that names its path.
 * @param {unknown} root
 * @param {string} name
 */
export function toJsonValue(root, name) {
  if (typeof root === "string" && root.length < bridge.valueBytes) return root;
  /** The objects around the value at hand, by their originals. @type {Map<unknown, Opened>} */
  const open = new Map();
  /** The innermost of them. @type {Opened | undefined} */
  let parent;
  let length = 0;
  const text = stringify(root, function (key, value) {
    for (; parent && parent.holder !== this; parent = parent.parent) open.delete(parent.original);
    length += 1 + (Array.isArray(this) ? 0 : key.length) + (typeof value === "string" ? value.length : 0);
    if (length > bridge.valueBytes) bridge.tooLarge(name);
    if (typeof value === "string") return value;
    const fault = faultOf(value);
    if (fault) throw new TypeError(`${pathOf(name, { key, parent })} is ${fault}`);
    if (typeof value !== "object" || value === null) return value;
    const cycle = open.get(value);
    if (cycle)
      throw new TypeError(`${pathOf(name, { key, parent })} is a cycle: it refers back to ${pathOf(name, cycle)}`);
    if (open.size >= MAX_DEPTH) throw new TypeError(`${name} is nested more than ${MAX_DEPTH} deep`);
    parent = { original: value, holder: withoutLoss(value), key, parent };
    open.set(value, parent);
    return parent.holder;
  });
  return text === undefined ? undefined : parse(text);
}

/** @type {<T>(value: T) => T} */
function deepFreeze(value) {
  if (value instanceof Object) for (const part of Object.values(Object.freeze(value))) deepFreeze(part);
  return value;
}

/** The args that are arrays. @type {WeakSet<any>} */
const lists = new WeakSet();

/** Scripts that expect their args as text put them in a prompt or call JSON.parse on them, and both still work. */
export function prepareArgs(/** @type {WorkflowSetup} */ { args, freezesArgs }) {
  if (Array.isArray(args)) {
    // An array has a text of its own, "a,b", which prompts rely on.
    lists.add(args);
    JSON.parse = (text, reviver) => parse(lists.has(text) ? stringify(text) : text, reviver);
  } else if (args instanceof Object) {
    Object.defineProperty(args, Symbol.toPrimitive, { value: () => stringify(args) });
  }
  return freezesArgs ? deepFreeze(args) : args;
}

/** Any value as text, for a log line. It never throws. */
export function show(/** @type {unknown} */ value) {
  try {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    return stringify(value, (_key, part) => withoutLoss(part)) ?? "undefined";
  } catch {
    return "[object]";
  }
}

/** What came in place of the expected, for an error's message. */
export const glimpse = (/** @type {unknown} */ value) =>
  value instanceof Promise ? "a promise: await it" : show(value).slice(0, 80);
