// The functions that the worker calls in the heap.
/** @import { GuestSetup, ScriptMessage } from "../protocol.ts" */
/** @import { CompiledScript } from "./requests.mjs" */

import { parse, send } from "./bridge.mjs";
import { cloneValue } from "./clone.mjs";
import { combinatorLimits, parallel, phase, pipeline } from "./combinators.mjs";
import { describeThrown } from "./errors.mjs";
import { lockDown } from "./lockdown.mjs";
import { log, scriptConsole } from "./logging.mjs";
import { agent, requestState, runScript, settle, workflow } from "./requests.mjs";
import { currentScope, enter } from "./scope.mjs";
import { addStandardBehaviour } from "./standard.mjs";
import { reportStrays, watchPromises } from "./strays.mjs";
import { ScriptSearchParams, ScriptUrl } from "./url.mjs";

/** @param {number | null} total */
const budgetOf = (total) =>
  Object.freeze({
    total,
    spent: () => requestState.outputTokens,
    remaining: () => (total === null ? Number.POSITIVE_INFINITY : Math.max(0, total - requestState.outputTokens)),
  });

function end(/** @type {ScriptMessage} */ message) {
  requestState.hasEnded = true;
  send(message);
}

/** @type {(json: string, script: CompiledScript) => void} */
export function start(json, script) {
  /** @type {GuestSetup} */
  const setup = parse(json);
  combinatorLimits.maxItems = setup.maxItems;
  combinatorLimits.sampleSize = setup.sampleSize ?? Number.POSITIVE_INFINITY;
  requestState.optionNames = setup.optionNames;
  addStandardBehaviour();
  lockDown();
  Object.assign(globalThis, {
    agent,
    phase,
    parallel,
    pipeline,
    workflow,
    log,
    console: scriptConsole,
    budget: budgetOf(setup.outputBudget),
    structuredClone: cloneValue,
    URL: ScriptUrl,
    URLSearchParams: ScriptSearchParams,
  });
  watchPromises();
  // For a script that declares its own `args` from globalThis.args. A child must not get its parent's.
  Object.defineProperty(globalThis, "args", {
    get: () => currentScope().setup.args,
    set: (args) => Object.assign(currentScope().setup, { args }),
  });
  enter({ workflow: 0, branch: 0, stage: 0, depth: 0, setup });
  runScript(currentScope(), script).then(
    (value) => end({ type: "returned", value }),
    (error) => end({ type: "threw", error: describeThrown(error) }),
  );
}

/** @type {(json: string, script: CompiledScript) => void} */
export function deliver(json, script) {
  settle(parse(json), script);
}

export const endTurn = reportStrays;
