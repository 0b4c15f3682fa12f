// phase(), parallel() and pipeline(): everything that opens a scope.
/** @import { Scope } from "./scope.mjs" */

import { send } from "./bridge.mjs";
import { describeThrown, isRecorded, runtimeError } from "./errors.mjs";
import { request } from "./requests.mjs";
import { currentScope, placeOf, within } from "./scope.mjs";
import { glimpse, show, toJsonValue } from "./values.mjs";

const MAX_NAME_LENGTH = 200;
const MAX_PHASES = 10_000;
/** Far more than can have an agent at once. An open item takes some 10 KB of the heap, and as much again in the run. */
const MAX_OPEN_ITEMS = 4096;

export const combinatorLimits = { maxItems: 0, sampleSize: 0 };
let nextBranch = 1;
const announced = new Set();

/** @returns {Scope} */
function nested(/** @type {Scope} */ scope) {
  const { maxDepth } = scope.setup;
  if (scope.depth >= maxDepth) {
    const fix = "Flatten them, or raise meta.pi.maxNestingDepth (at most 64).";
    throw runtimeError("sandbox_limit", `Phases and combinators are nested more than ${maxDepth} deep. ${fix}`);
  }
  return { ...scope, depth: scope.depth + 1 };
}

/** @type {(named: any, work?: unknown) => unknown} */
export function phase(named, work) {
  // An entry of meta.phases will do.
  const title = named?.title ?? named;
  if (typeof title !== "string" && typeof title !== "number") {
    throw new TypeError(`phase() takes a title as text, but got ${glimpse(title)}`);
  }
  const scope = typeof work === "function" ? nested(currentScope()) : currentScope();
  scope.phase = String(title).slice(0, MAX_NAME_LENGTH);
  const key = `${scope.workflow} ${scope.phase}`;
  if (!announced.has(key)) {
    if (announced.size >= MAX_PHASES) throw runtimeError("sandbox_limit", `A run has at most ${MAX_PHASES} phases.`);
    announced.add(key);
    send({ type: "phase", workflow: scope.workflow, title: scope.phase });
  }
  return typeof work === "function" ? within(scope, () => work()) : undefined;
}

/** @type {(name: string, items: any) => unknown[]} */
function listOf(name, items) {
  if (typeof items !== "object" || typeof items?.[Symbol.iterator] !== "function") {
    const hint = items === null ? " An agent that fails gives null: check for it, or write `list ?? []`." : "";
    throw new TypeError(`${name}() takes an array first, but got ${glimpse(items)}.${hint}`);
  }
  const list = [...items];
  if (list.length > combinatorLimits.maxItems) {
    const limit = `the limit is ${combinatorLimits.maxItems}. Group them, or launch with a higher --max-agents`;
    throw runtimeError("sandbox_limit", `${name}() was given ${list.length} items, and ${limit}.`);
  }
  return list;
}

/** @type {(name: string, options: any) => number | undefined} */
function concurrencyOf(name, options) {
  // To pass over "maxConcurrency" or "concurency" would lift the limit.
  const spelling = Object.keys(options ?? {}).find((key) => /concur/i.test(key)) ?? "";
  const concurrency = options?.concurrency ?? options?.[spelling] ?? undefined;
  if (concurrency === undefined || (typeof concurrency === "number" && concurrency >= 1)) return concurrency;
  throw new TypeError(`${name}(): concurrency must be a number from 1 up, but is ${show(concurrency)}`);
}

/** @type {(scope: Scope, item: unknown, index: number) => string} */
function positionOf({ position = "" }, item, index) {
  const isName = typeof item === "number" || (typeof item === "string" && item.length <= MAX_NAME_LENGTH);
  return `${position}/${isName ? JSON.stringify(item) : `#${index}`}`;
}

/** An item's result need not be JSON, as the script's must. */
function asJson(/** @type {unknown} */ value) {
  try {
    return toJsonValue(value, "A sample's result") ?? null;
  } catch {
    return show(value);
  }
}

/**
 * Runs each item in a scope of its own, and answers in the items' order.
 * @param {string} name
 * @param {unknown[]} items
 * @param {number | undefined} concurrency
 * @param {(item: any, index: number, scope: Scope) => unknown} runItem
 */
async function fanOut(name, items, concurrency, runItem) {
  const base = nested(currentScope());
  const { failFastWidth } = base.setup;
  const branches = { parent: base.branch, first: nextBranch, count: items.length };
  nextBranch += items.length;
  send({ type: "fork", ...branches });

  const results = items.map(() => /** @type {unknown} */ (null));
  /** @type {unknown[]} */
  const errors = [];
  let next = 0;
  let order = items.map((_item, index) => index);
  async function work() {
    while (next < order.length && errors.length === 0) {
      const index = order[next++] ?? 0;
      const scope = { ...base, branch: branches.first + index, position: positionOf(base, items[index], index) };
      try {
        results[index] = await within(scope, () => runItem(items[index], index, scope));
      } catch (error) {
        if (failFastWidth !== null && errors.push(error) === 1) continue;
        if (isRecorded(error)) continue;
        const label = scope.item === base.item ? `${name} item ${index}` : show(scope.item);
        send({ type: "dropped", place: placeOf(scope), label, error: describeThrown(error) });
      }
    }
  }
  // Failing fast saves nothing if every item has already queued its agents.
  const width = Math.min(items.length, concurrency ?? failFastWidth ?? items.length, MAX_OPEN_ITEMS);
  const runAll = () => Promise.all(Array.from({ length: width }, work));
  // A promise is at work already, so its calls are sampled as they are made.
  const canWait = name === "pipeline" || items.some((item) => typeof item === "function");
  const isWide = canWait && items.length > combinatorLimits.sampleSize;
  const drawn = /** @type {number[] | null} */ (
    isWide ? await request((id) => ({ type: "sample", id, ...branches })) : null
  );
  if (drawn) {
    const others = order.filter((index) => !drawn.includes(index));
    order = drawn;
    await runAll();
    const shown = drawn.map((index) => asJson(results[index]));
    await request((id) => ({ type: "sampled", id, results: shown, hasThrown: errors.length > 0 }));
    [order, next] = [others, 0];
  }
  await runAll();
  send({ type: "join", ...branches });
  if (errors.length > 0) throw errors[0];
  return results;
}

/** @type {(thunks: unknown, options?: unknown) => Promise<unknown[]>} */
export async function parallel(thunks, options) {
  // Ignoring a function here would give an answer with the work not done.
  if (typeof options === "function") {
    throw new TypeError("parallel() takes one array of functions. To run a function on each item, use pipeline()");
  }
  const concurrency = concurrencyOf("parallel", options);
  return fanOut("parallel", listOf("parallel", thunks), concurrency, (thunk) =>
    typeof thunk === "function" ? thunk() : thunk,
  );
}

/** @type {(items: unknown, ...rest: any[]) => Promise<unknown[]>} */
export async function pipeline(items, ...rest) {
  const stages = rest.flat();
  const options = typeof stages.at(-1) === "function" ? undefined : stages.pop();
  const odd = stages.findIndex((stage) => typeof stage !== "function");
  if (odd >= 0 || options instanceof Promise || (options !== undefined && typeof options !== "object")) {
    const position = (odd >= 0 ? odd : stages.length) + 1;
    throw new TypeError(`pipeline(): stage ${position} must be a function of (previous, item, index)`);
  }
  const list = listOf("pipeline", items);
  return fanOut("pipeline", list, concurrencyOf("pipeline", options), async (item, index, scope) => {
    if (typeof options?.key === "function") scope.item = show(options.key(item, index)).slice(0, MAX_NAME_LENGTH);
    let previous = item;
    for (const stage of stages) {
      if (previous === null) break;
      previous = await stage(previous, item, index);
      scope.stage++;
    }
    return previous;
  });
}
