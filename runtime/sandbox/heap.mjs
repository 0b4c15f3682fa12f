// One QuickJS heap, with its limits. It has a WASM instance and memory of its own, and is never disposed, only dropped.
/** @import { QuickJSContext, QuickJSHandle } from "quickjs-emscripten" */
/** @import { HeapSetup, Program, Thrown, WorkerCommand, WorkerTurn } from "./protocol.ts" */
import { readFileSync } from "node:fs";
import { newQuickJSWASMModule, newVariant, RELEASE_SYNC } from "quickjs-emscripten";
import { answer } from "./answers.mjs";

const MIB = 1024 * 1024;
const WASM_PAGE_BYTES = 65_536;
/** Room for over 2,700 async calls inside each other, each with the wrapper that watches it. */
const STACK_BYTES = 2.25 * MIB;
const MAX_TURN_CHARACTERS = 128 * MIB;

/**
 * QuickJS's own memory limit does not hold, so the heap gets all its pages at once and can never grow. Pages cost
 * nothing until they are touched.
 * @param {number} bytes
 * @param {() => void} onFull
 */
function fixedMemory(bytes, onFull) {
  const pages = bytes / WASM_PAGE_BYTES;
  const memory = new /** @type {any} */ (globalThis).WebAssembly.Memory({ initial: pages, maximum: pages });
  memory.grow = () => {
    onFull();
    throw new RangeError("The heap is full");
  };
  return memory;
}

/** This thread's CPU time, which stands still under Ctrl+Z and while a busy machine runs others. Bun 1.3 has only the process's. */
function computedMs() {
  const { user, system } = process.threadCpuUsage?.() ?? process.cpuUsage();
  return (user + system) / 1000;
}

/** Parts of guest/ that are loaded only for a script that mentions them, so that they cost the others nothing. */
const EXTRAS = { "intl.mjs": /\bIntl\b/, "last-match.mjs": /\bRegExp\.\$\d/ };

/**
 * Runs a file of guest/, and gives its exports.
 * @param {QuickJSContext} vm
 * @param {string} file
 */
function loadGuest(vm, file) {
  const read = (/** @type {string} */ name) => readFileSync(new URL(`guest/${name}`, import.meta.url), "utf8");
  vm.runtime.setModuleLoader(read);
  const exports = vm.unwrapResult(vm.evalCode(read(file), file, { type: "module" }));
  vm.runtime.removeModuleLoader();
  return exports;
}

/** The inner function lets a script declare its own `args`. It opens on the first line, so that lines keep their numbers. */
const asFunction = (/** @type {Program} */ { body }) => `(args => async function () { "use strict"; ${body}\n})`;

/**
 * @param {HeapSetup} setup
 * @param {object} wasmModule QuickJS, compiled.
 * @param {(turn: WorkerTurn) => void} endEarly Reports a turn that is lost, but that may take long to notice it.
 * @returns {Promise<(command: WorkerCommand) => WorkerTurn>}
 */
export async function createHeap({ limits, stopFlag }, wasmModule, endEarly) {
  /** @type {WorkerTurn} */
  let turn = { messages: [] };
  let turnCharacters = 0;
  /** The turn's limit, on the clock of `computedMs`. */
  let deadline = Number.POSITIVE_INFINITY;
  /** That clock costs a system call, so it is not read before the wall clock shows that the limit may be near. */
  let nextReading = Number.POSITIVE_INFINITY;
  let jobCount = 0;
  let requestsLeft = 0;

  /** @type {(message: string, kind?: Thrown["kind"]) => Error} */
  const stop = (message, kind = "sandbox_limit") => {
    turn.fatal ??= { kind, message, stack: "" };
    return new Error(message);
  };
  const tooLarge = (/** @type {string} */ what) =>
    stop(`${what} is larger than ${limits.valueBytes / MIB} MiB, the limit for a value that leaves the script.`);
  const mustStop = () => {
    if (Atomics.load(stopFlag, 0)) stop("The script was stopped.", "cancelled");
    if (performance.now() > nextReading) {
      const leftMs = deadline - computedMs();
      nextReading = performance.now() + leftMs;
      const overstay = `The script computed for ${limits.turnMs / 1000} seconds without waiting for an agent.`;
      if (leftMs <= 0) stop(`${overstay} Look for an endless loop.`);
    }
    return turn.fatal !== undefined;
  };

  const wasmMemory = fixedMemory(limits.heapBytes, () => {
    if (turn.fatal) return;
    stop(`The script ran out of memory: its heap is limited to ${limits.heapBytes / MIB} MiB.`);
    // A script that catches this spends its time in built-ins, which no interrupt reaches.
    endEarly(turn);
  });
  const quickJs = await newQuickJSWASMModule(newVariant(RELEASE_SYNC, { wasmMemory, wasmModule }));
  const runtime = quickJs.newRuntime({ maxStackSizeBytes: STACK_BYTES, interruptHandler: mustStop });
  const vm = runtime.newContext();

  /** @type {Record<string, (argument: QuickJSHandle) => QuickJSHandle | undefined>} */
  const bridgeFunctions = {
    send(argument) {
      const json = vm.getString(argument);
      turnCharacters += json.length;
      if (Buffer.byteLength(json) > limits.valueBytes + 1024) throw tooLarge("A prompt or result");
      if (turnCharacters > MAX_TURN_CHARACTERS) throw stop("The script sent over 128 MiB of prompts without waiting.");
      if (!turn.fatal) turn.messages.push(json);
      return undefined;
    },
    countRequest() {
      if (--requestsLeft >= 0) return undefined;
      throw stop("The script kept calling agents long after it had passed maxAgents.", "budget_exhausted");
    },
    tooLarge(what) {
      throw tooLarge(vm.getString(what));
    },
    jobCount: () => vm.newNumber(jobCount),
    ask: (question) => vm.newString(JSON.stringify(answer(JSON.parse(vm.getString(question))))),
  };
  const bridge = vm.newObject();
  for (const [name, run] of Object.entries(bridgeFunctions)) vm.setProp(bridge, name, vm.newFunction(name, run));
  vm.setProp(bridge, "valueBytes", vm.newNumber(limits.valueBytes));
  vm.setProp(vm.global, "bridge", bridge);
  const main = loadGuest(vm, "main.mjs");
  const guest = { start: vm.getProp(main, "start"), deliver: vm.getProp(main, "deliver") };
  /** @type {Map<string, QuickJSHandle>} */
  const extras = new Map();

  /** @param {Program} program */
  function compile(program) {
    for (const [file, mention] of Object.entries(EXTRAS)) {
      if (!extras.has(file) && mention.test(program.body)) extras.set(file, loadGuest(vm, file));
    }
    return vm.unwrapResult(vm.evalCode(asFunction(program), program.path, { type: "global" }));
  }

  /** @param {WorkerCommand} command */
  function play({ type, json, program, maxRequests }) {
    requestsLeft = maxRequests ?? requestsLeft;
    const script = program && compile(program);
    const event = vm.newString(json);
    if (turn.fatal) return;
    vm.unwrapResult(vm.callFunction(guest[type], vm.undefined, event, script ?? vm.undefined)).dispose();
    event.dispose();
    script?.dispose();
    // One job at a time: scopes count them, and an async loop that catches its interrupts must still end.
    while (runtime.hasPendingJob() && !mustStop()) {
      jobCount++;
      vm.unwrapResult(runtime.executePendingJobs(1));
    }
    if (!turn.fatal) vm.unwrapResult(vm.callMethod(main, "endTurn")).dispose();
  }

  return (command) => {
    turn = { messages: [] };
    turnCharacters = 0;
    deadline = computedMs() + limits.turnMs;
    nextReading = performance.now() + limits.turnMs;
    try {
      play(command);
    } catch (error) {
      const { message, cause } = /** @type {Error & { cause?: { stack?: string } }} */ (error);
      // Bun gives a thread no larger stack, so there the thread's runs out before QuickJS's.
      if (error instanceof RangeError) stop("The script overflowed its stack. Look for endless recursion.");
      else stop(message, "script_error");
      if (turn.fatal) turn.fatal.stack = String(cause?.stack ?? "");
    }
    return turn;
  };
}
