// The files in this folder run inside the QuickJS heap, as the script's globals.
/** @import { GuestHost, Question, ScriptMessage } from "../protocol.ts" */

/** @type {GuestHost} */
export const host = Reflect.get(globalThis, "host");
Reflect.deleteProperty(globalThis, "host");

// Taken before the script can replace them.
export const { parse, stringify } = JSON;

/** @param {ScriptMessage} message */
export const send = (message) => host.send(stringify(message));

export const ask = (/** @type {Question} */ question) => parse(host.ask(stringify(question)));
