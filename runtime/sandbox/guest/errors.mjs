/** @import { ErrorKind } from "../../common/errors.ts" */
/** @import { Thrown } from "../protocol.ts" */
import { show } from "./values.mjs";

/** A script can put a `kind` on any error. Only these are the runtime's. @type {WeakMap<object, ErrorKind>} */
const kinds = new WeakMap();
/** Errors that the journal already holds, and that must not be counted twice. @type {WeakSet<object>} */
const recorded = new WeakSet();

/** @type {(kind: ErrorKind, message: string, error?: Error) => Error} */
export function runtimeError(kind, message, error = new Error()) {
  kinds.set(error, kind);
  return Object.assign(error, { kind, message });
}

/** @type {<T>(error: T) => T} */
export function markRecorded(error) {
  if (error instanceof Object) recorded.add(error);
  return error;
}

export const isRecorded = (/** @type {any} */ error) => recorded.has(error);

const MAX_MESSAGE_LENGTH = 4000;

/** What to do about the errors that a script meets only here. @type {[RegExp, string][]} */
const ADVICE = [
  [
    /^'(require|fs|fetch|Bun|Deno)' is not/,
    "A script has no modules or network: use agent.files, agent.read or agent.exec, or ask an agent.",
  ],
  [/^'(process|__dirname|__filename)' is not/, "A script has no environment: pass the value in args."],
  [/^'set(Timeout|Interval|Immediate)' is not/, "A script has no timers, and failed requests are retried for it."],
  [
    /^(object is not extensible|'.*' is read-only)$/,
    "If this is part of args, which is frozen, change a structuredClone().",
  ],
];

/** @returns {Thrown} */
export function describeThrown(/** @type {unknown} */ error) {
  if (!(error instanceof Error)) return { message: show(error).slice(0, MAX_MESSAGE_LENGTH), stack: "" };
  const stack = show(error.stack).slice(0, MAX_MESSAGE_LENGTH);
  // QuickJS has no class for this alone. Its parsers, as of JSON, throw a SyntaxError.
  if (["InternalError", "SyntaxError"].includes(error.name) && error.message === "stack overflow") {
    return { kind: "sandbox_limit", message: "The script overflowed its stack. Look for endless recursion.", stack };
  }
  const prefix = error.name === "Error" ? "" : `${show(error.name)}: `;
  const said = show(error.message);
  const mayBeOfTheEngine = error instanceof ReferenceError || error instanceof TypeError;
  const advice = mayBeOfTheEngine && ADVICE.find(([pattern]) => pattern.test(said))?.[1];
  const message = `${prefix}${said}${advice ? `. ${advice}` : ""}`;
  return { kind: kinds.get(error), message: message.slice(0, MAX_MESSAGE_LENGTH), stack };
}
