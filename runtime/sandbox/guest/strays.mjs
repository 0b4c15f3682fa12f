// Reports the rejections that nothing awaited. Each promise is watched where it is made, whoever asks for it and under
// whatever name. script/strays.ts does that for the script's own async functions.
/** @import { Place } from "../protocol.ts" */

import { send } from "./bridge.mjs";
import { describeThrown, isRecorded, markRecorded } from "./errors.mjs";
import { isOver } from "./requests.mjs";
import { currentScope, placeOf } from "./scope.mjs";
import { define } from "./standard.mjs";

const { then } = Promise.prototype;
const functionPrototype = Function.prototype;
const textOf = functionPrototype.toString;
/** Every `await` goes through `then`. @type {WeakSet<object>} */
const handled = new WeakSet();
/** @type {Map<object, { error: unknown, place: Place }>} */
const strays = new Map();

/** @type {(promise: Promise<unknown>) => Promise<unknown>} */
function watch(promise) {
  then.call(promise, undefined, (error) => {
    if (!handled.has(promise)) strays.set(promise, { error, place: placeOf(currentScope()) });
  });
  return promise;
}

const RESOLVER_TEXT = textOf.call(Promise.withResolvers().resolve);
/** One of the engine's functions that settle a promise. */
const isResolver = (/** @type {unknown} */ callback) =>
  typeof callback === "function" && textOf.call(callback) === RESOLVER_TEXT;

/** @type {(this: Promise<unknown>, onValue: any, onError: any) => Promise<unknown>} */
function watchedThen(onValue, onError) {
  handled.add(this);
  strays.delete(this);
  const derived = then.call(this, onValue, onError);
  // As for each `await`: they only pass the outcome on to another promise, and watching these would double the cost.
  return isResolver(onValue) && isResolver(onError) ? derived : watch(derived);
}

/** @type {(holder: any, names: string[]) => void} */
function watchResultsOf(holder, names) {
  for (const name of names) {
    holder[name] = new Proxy(holder[name], { apply: (work, self, parts) => watch(Reflect.apply(work, self, parts)) });
  }
}

/** What script/strays.ts has added. A function's text may begin or end in the middle of it. */
const ADDED = /^(?:(?! \/\*__added\*\/).)*? \/\*__end\*\/| \/\*__added\*\/.*?(?: \/\*__end\*\/|$)/g;
const HIDDEN = /\/\*__hidden (.*?)\*\//g;

/** A function's text may go into a prompt. @type {(this: unknown) => string} */
function textAsWritten() {
  const text = textOf.call(this);
  // A method's own text starts at its name, after the keyword that was hidden.
  const keyword = text.endsWith(" /*__added*/)(...arguments)) }") ? "async " : "";
  return keyword + text.replace(ADDED, "").replace(HIDDEN, "$1");
}

/** After the script's globals are in place. */
export function watchPromises() {
  define(globalThis, "__watchPromise", watch);
  define(functionPrototype, "toString", textAsWritten);
  define(Promise.prototype, "then", watchedThen);
  // Promise.all and its siblings construct their promise through this too. A subclass's `then` would do so without end.
  /** @type {PromiseConstructor} */
  const watched = new Proxy(Promise, {
    construct(target, parts, newTarget) {
      return newTarget === watched
        ? watch(Reflect.construct(target, parts))
        : Reflect.construct(target, parts, newTarget);
    },
  });
  globalThis.Promise = watched;
  watchResultsOf(globalThis, ["parallel", "pipeline"]);
  watchResultsOf(Array, ["fromAsync"]);
  watchResultsOf(Object.getPrototypeOf(async function* () {}).prototype, ["next", "return", "throw"]);
}

/** As long as the script can go on, it may yet await them. */
export function reportStrays() {
  if (!isOver()) return;
  for (const { error, place } of strays.values()) {
    if (isRecorded(error)) continue;
    send({
      type: "dropped",
      place,
      label: "a promise that nothing awaited",
      error: describeThrown(markRecorded(error)),
    });
  }
  strays.clear();
}
