// Reports the rejections that nothing awaited. script/strays.ts puts the calls of these watchers into the script.
/** @import { Place } from "../protocol.ts" */
import { describeThrown, isRecorded, markRecorded } from "./errors.mjs";
import { send } from "./host.mjs";
import { isOver } from "./requests.mjs";
import { currentScope, placeOf } from "./scope.mjs";
import { define } from "./standard.mjs";

const { then } = Promise.prototype;
/** Every `await` goes through `then`. @type {WeakSet<object>} */
const handled = new WeakSet();
/** @type {Map<object, { error: unknown, place: Place }>} */
const rejected = new Map();

/** @type {(this: Promise<unknown>, onValue: any, onError: any) => Promise<unknown>} */
function noteAndThen(onValue, onError) {
  handled.add(this);
  return then.call(this, onValue, onError);
}

function watch(/** @type {unknown} */ value) {
  if (value instanceof Promise) {
    then.call(value, undefined, (error) => rejected.set(value, { error, place: placeOf(currentScope()) }));
  }
  return value;
}

function watchResults(/** @type {unknown} */ work) {
  if (typeof work !== "function") return work;
  /** @type {(this: unknown, ...parts: unknown[]) => unknown} */
  return function (...parts) {
    return watch(work.apply(this, parts));
  };
}

define(Promise.prototype, "then", noteAndThen);
define(globalThis, "__watchPromise", watch);
define(globalThis, "__watchPromisesOf", watchResults);

/** As long as the script can go on, it may yet await them. */
export function afterTurn() {
  if (!isOver()) return;
  for (const [promise, { error, place }] of rejected) {
    if (handled.has(promise) || isRecorded(error)) continue;
    send({
      type: "dropped",
      place,
      label: "a promise that nothing awaited",
      error: describeThrown(markRecorded(error)),
    });
  }
  rejected.clear();
}
