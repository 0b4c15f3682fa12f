// A continuation runs in the scope where its `await` or `then` was registered. Two rules give that:
// a job runs in the scope that queued it, and a `then` callback runs in the scope that registered it.
/** @import { Place, WorkflowSetup } from "../protocol.ts" */
import { bridge } from "./bridge.mjs";

/** @typedef {Place & { depth: number, setup: WorkflowSetup }} Scope */
/** @typedef {{ scope: Scope, isEmpty: boolean }} Marker */

const nativeThen = Promise.prototype.then;
const settled = Promise.resolve();

/** @type {Scope} */
let current;
/** The marker that the last marker job queued, and when that job ran. */
let last = { marker: /** @type {Marker | undefined} */ (undefined), job: -1 };

export const currentScope = () => current;

/** @returns {Place} */
export const placeOf = (/** @type {Scope} */ { workflow, phase, branch, stage, item, position }) => ({
  workflow,
  phase,
  branch,
  stage,
  item,
  position,
});

/**
 * Switches scope, and queues a marker that switches again when the jobs queued from here on have their turn.
 * That holds even for `await 1`, which calls no code that we could replace.
 * @param {Scope} scope
 */
export function enter(scope) {
  current = scope;
  const marker = { scope, isEmpty: false };
  nativeThen.call(settled, () => passMarker(marker));
  return marker;
}

/** @param {Marker} marker */
function passMarker(marker) {
  const job = bridge.jobCount();
  // No job ran between two markers, so none stands behind the first one's successor, which ends that line.
  if (last.marker && last.job === job - 1) last.marker.isEmpty = true;
  last = { marker: marker.isEmpty ? undefined : enter(marker.scope), job };
}

/**
 * @template T
 * @param {Scope} scope
 * @param {() => T} work
 */
export function within(scope, work) {
  const outer = current;
  if (scope === outer) return work();
  enter(scope);
  try {
    return work();
  } finally {
    enter(outer);
  }
}

/** @type {(scope: Scope, callback: any) => any} */
const bind = (scope, callback) =>
  typeof callback === "function" ? (/** @type {unknown} */ value) => within(scope, () => callback(value)) : callback;

Object.defineProperties(Promise.prototype, {
  // `await` skips `then` for a promise whose constructor is Promise.
  constructor: { value: undefined },
  // biome-ignore lint/suspicious/noThenProperty: this is the promise's own then
  then: {
    /** @type {(this: Promise<unknown>, onValue: unknown, onError: unknown) => Promise<unknown>} */
    value(onValue, onError) {
      return nativeThen.call(this, bind(current, onValue), bind(current, onError));
    },
  },
  // QuickJS's own needs the constructor.
  finally: {
    /** @type {(this: Promise<unknown>, cleanUp: unknown) => Promise<unknown>} */
    value(cleanUp) {
      if (typeof cleanUp !== "function") return this.then();
      const afterwards = () => Promise.resolve(cleanUp()).then(() => this);
      return this.then(afterwards, afterwards);
    },
  },
});
