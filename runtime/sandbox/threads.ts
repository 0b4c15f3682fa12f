import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { Worker } from "node:worker_threads";
import { takesV8Flags } from "../common/version.ts";

/** An idle thread still holds its last heap, so it is not kept for long. */
const IDLE_MS = 5000;

const TIERING_BUDGET = { default: 13_000_000, ours: 1_000_000_000 };

function setTieringBudget(budget: number): void {
  if (takesV8Flags) setFlagsFromString(`--wasm-tiering-budget=${budget}`);
}

let quickJs: object | undefined;
let idle: { thread: Worker; timer: NodeJS.Timeout } | undefined;

/** Compiled once for all runs. Each gets a fresh instance, but keeps what V8 has optimised by then. */
function compiledQuickJs(): object {
  if (quickJs) return quickJs;
  const fromQuickJs = createRequire(createRequire(import.meta.url).resolve("quickjs-emscripten"));
  const bytes = readFileSync(fromQuickJs.resolve("@jitl/quickjs-wasmfile-release-sync/wasm"));
  // To optimise QuickJS costs more than most scripts take to run, so V8 is to wait for one that really works. A module
  // takes its budget when it is made, and the process gets the default back.
  setTieringBudget(TIERING_BUDGET.ours);
  try {
    quickJs = new (Reflect.get(globalThis, "WebAssembly").Module)(bytes) as object;
  } finally {
    setTieringBudget(TIERING_BUDGET.default);
  }
  return quickJs;
}

/** The thread that the last run left, or a new one. Starting a thread costs several times as much as a new heap. */
export function takeThread(): Worker {
  if (!idle) {
    const thread = new Worker(new URL("./worker.mjs", import.meta.url), {
      workerData: compiledQuickJs(),
      execArgv: [],
      // The thread's stack must outlast QuickJS's own, or deep recursion breaks the heap instead of throwing.
      resourceLimits: { stackSizeMb: 144 },
    });
    // An error that nobody listens for would end pi.
    return thread.on("error", () => {
      if (idle?.thread === thread) idle = undefined;
    });
  }
  const { thread, timer } = idle;
  idle = undefined;
  clearTimeout(timer);
  thread.ref();
  return thread;
}

/** For a thread that is between two turns, and whose script broke no limit. */
export function releaseThread(thread: Worker): void {
  if (idle) {
    void thread.terminate();
    return;
  }
  const timer = setTimeout(() => {
    if (idle?.thread === thread) idle = undefined;
    void thread.terminate();
  }, IDLE_MS);
  idle = { thread, timer: timer.unref() };
  thread.unref();
}
