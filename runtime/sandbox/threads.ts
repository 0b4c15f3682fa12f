import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

/** An idle thread still holds its last heap, so it is not kept for long. */
const IDLE_MS = 5000;

let quickJs: object | undefined;
let idle: { thread: Worker; timer: NodeJS.Timeout } | undefined;

/** Compiled once for all runs. Each gets a fresh instance, but keeps what V8 has optimised by then. */
function compiledQuickJs(): object {
  const fromQuickJs = createRequire(createRequire(import.meta.url).resolve("quickjs-emscripten"));
  const { Module } = Reflect.get(globalThis, "WebAssembly");
  quickJs ??= new Module(readFileSync(fromQuickJs.resolve("@jitl/quickjs-wasmfile-release-sync/wasm"))) as object;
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
