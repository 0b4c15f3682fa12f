// agent(), its members and workflow(): the calls that the run answers.
/** @import { Delivery, PlainKind, ScriptMessage } from "../protocol.ts" */
/** @import { Scope } from "./scope.mjs" */

import { bridge, send } from "./bridge.mjs";
import { describeThrown, isRecorded, markRecorded, runtimeError } from "./errors.mjs";
import { currentScope, placeOf, within } from "./scope.mjs";
import { glimpse, prepareArgs, show, toJsonValue } from "./values.mjs";

/** @typedef {(args: unknown) => () => Promise<unknown>} CompiledScript */
/** @typedef {{ resolve(value: unknown): void, reject(error: unknown): void, scope: Scope, site: Error }} Waiter */

/** @type {Map<number, Waiter>} */
const waiting = new Map();
let nextId = 1;
export const requestState = { optionNames: /** @type {string[]} */ ([]), outputTokens: 0, hasEnded: false };

/** Between turns: no more of the script will run. */
export const isOver = () => requestState.hasEnded || waiting.size === 0;

/** @param {(id: number, scope: Scope) => ScriptMessage} describe */
export function request(describe) {
  return new Promise((resolve, reject) => {
    const id = nextId++;
    // A copy, as a child starts in the phase of its call. The error is made now, while the stack has the script's line.
    const scope = { ...currentScope() };
    send(describe(id, scope));
    waiting.set(id, { resolve, reject, scope, site: new Error() });
  });
}

/** @type {(prompt: unknown, options: any) => { options: Record<string, unknown>, unknownOptions: string[] }} */
function readOptions(prompt, options) {
  if (typeof prompt !== "string") throw new TypeError(`the prompt must be text, but is ${glimpse(prompt)}`);
  if (typeof options !== "object" || Array.isArray(options)) {
    throw new TypeError(`the options must be an object, but are ${glimpse(options)}`);
  }
  // `model: isHard && "opus"` and `model: args.model ?? ""` mean no model.
  const given = Object.keys(options).filter((key) => ![undefined, null, false, ""].includes(options[key]));
  if (given.length === 0) return { options: {}, unknownOptions: [] };
  const isKnown = (/** @type {string} */ key) => requestState.optionNames.includes(key);
  // These two are only shown, so no value of theirs is worth failing a call for.
  const read = (/** @type {string} */ key) =>
    key === "label" || key === "phase" ? show(options[key].title ?? options[key]) : options[key];
  const known = Object.fromEntries(given.filter(isKnown).map((key) => [key, read(key)]));
  return { options: toJsonValue(known, "options"), unknownOptions: given.filter((key) => !isKnown(key)) };
}

/** @type {(prompt: unknown, options?: unknown) => Promise<unknown>} */
export function agent(prompt, options) {
  return request((id, scope) => {
    bridge.countRequest();
    const text = typeof prompt === "string" ? toJsonValue(prompt, "A prompt") : "";
    const call = { type: /** @type {const} */ ("agent"), id, place: placeOf(scope), prompt: text };
    try {
      // `prompts.map(agent)` passes an index here.
      return { ...call, ...readOptions(prompt, typeof options === "number" ? {} : (options ?? {})) };
    } catch (error) {
      return { ...call, options: {}, unknownOptions: [], invalid: show(/** @type {Error} */ (error)?.message) };
    }
  });
}

/** @param {any} options */
function readPlainOptions(options) {
  if (typeof options !== "object" || Array.isArray(options)) {
    throw new TypeError(`the options must be an object, but are ${glimpse(options)}`);
  }
  // As for agent(), an empty option is none. But any value may be a question's default.
  const isGiven = (/** @type {string} */ key) => key === "default" || ![null, false, ""].includes(options[key]);
  const given = Object.keys(options).filter(isGiven);
  if (given.length === 0) return {};
  return toJsonValue(Object.fromEntries(given.map((key) => [key, options[key]])), "options");
}

/** @type {(kind: PlainKind) => (subject: unknown, options?: unknown) => Promise<unknown>} */
const plainCall = (kind) => (subject, options) =>
  request((id, scope) => {
    const call = { type: /** @type {const} */ ("plain"), id, place: placeOf(scope), kind };
    try {
      // `paths.map(agent.read)` passes an index here, and `pipeline(paths, agent.read)` the item again.
      const isStray = typeof options === "number" || options === subject;
      const given = readPlainOptions(isStray ? {} : (options ?? {}));
      return { ...call, subject: toJsonValue(subject, "the first argument"), options: given };
    } catch (error) {
      return { ...call, options: {}, invalid: show(/** @type {Error} */ (error)?.message) };
    }
  });

Object.assign(agent, {
  files: plainCall("files"),
  read: plainCall("read"),
  table: plainCall("table"),
  exec: plainCall("exec"),
  askUser: plainCall("askUser"),
  report: plainCall("report"),
});

/** @type {(target: unknown, args?: unknown) => Promise<unknown>} */
export function workflow(target, args) {
  return request((id, scope) => {
    bridge.countRequest();
    const call = { type: /** @type {const} */ ("workflow"), id, place: placeOf(scope) };
    try {
      return { ...call, target: toJsonValue(target, "the name"), args: toJsonValue(args, "args") };
    } catch (error) {
      return { ...call, invalid: show(/** @type {Error} */ (error)?.message) };
    }
  });
}

/** @type {(scope: Scope, script: CompiledScript) => Promise<unknown>} */
export async function runScript(scope, script) {
  const result = await within(scope, script(prepareArgs(scope.setup)));
  return toJsonValue(result, "result") ?? null;
}

/** @type {(scope: Scope, script: CompiledScript) => Promise<unknown>} */
async function runChild(scope, script) {
  try {
    const result = await runScript(scope, script);
    send({ type: "workflow_ended", workflow: scope.workflow });
    return result;
  } catch (error) {
    send({
      type: "workflow_ended",
      workflow: scope.workflow,
      error: isRecorded(error) ? undefined : describeThrown(error),
    });
    throw markRecorded(error);
  }
}

/** @type {(delivery: Delivery, script: CompiledScript) => void} */
export function settle(delivery, script) {
  const waiter = waiting.get(delivery.id);
  if (!waiter) return;
  waiting.delete(delivery.id);
  requestState.outputTokens += delivery.outputTokens ?? 0;
  if ("error" in delivery) {
    waiter.reject(markRecorded(runtimeError(delivery.error.kind, delivery.error.message, waiter.site)));
  } else if ("child" in delivery) {
    const scope = { ...waiter.scope, workflow: delivery.id, phase: undefined, setup: delivery.child };
    waiter.resolve(runChild(scope, script));
  } else {
    waiter.resolve(delivery.value);
  }
}
