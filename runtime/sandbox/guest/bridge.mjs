// The files in this folder run inside the QuickJS heap, as the script's globals.
/** @import { Bridge, Question, ScriptMessage } from "../protocol.ts" */

/** @type {Bridge} */
export const bridge = Reflect.get(globalThis, "bridge");
Reflect.deleteProperty(globalThis, "bridge");

// Taken before the script can replace them.
export const { parse, stringify } = JSON;

/** @param {ScriptMessage} message */
export const send = (message) => bridge.send(stringify(message));

export const ask = (/** @type {Question} */ question) => parse(bridge.ask(stringify(question)));
