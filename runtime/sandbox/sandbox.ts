import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { messageOf } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { MAX_VALUE_BYTES } from "../script/args.ts";
import type { Delivery, GuestSetup, Limits, Program, WorkerCommand, WorkerSetup, WorkerTurn } from "./protocol.ts";

const HEAP_BYTES = 256 * MIB;
const TURN_MS = 10_000;
/** QuickJS cannot be interrupted inside a built-in, so a turn that overstays this much loses its thread. */
const TURN_GRACE_MS = 1000;

let engine: object | undefined;

/** Compiled once for all runs. Each gets a fresh instance, but keeps what V8 has optimised by then. */
function compiledEngine(): object {
  const fromQuickJs = createRequire(createRequire(import.meta.url).resolve("quickjs-emscripten"));
  const { Module } = Reflect.get(globalThis, "WebAssembly");
  engine ??= new Module(readFileSync(fromQuickJs.resolve("@jitl/quickjs-wasmfile-release-sync/wasm"))) as object;
  return engine;
}

/** One run's script, on its own thread. It takes one event at a time, and no method rejects. */
export class Sandbox {
  readonly #worker: Worker;
  readonly #stopFlag = new Int32Array(new SharedArrayBuffer(4));
  readonly #booted: Promise<WorkerTurn>;
  readonly #turnMs: number;
  #answer: (turn: WorkerTurn) => void = () => {};
  #fatal: WorkerTurn["fatal"];

  constructor(limits: Partial<Limits> = {}) {
    const workerData: WorkerSetup = {
      limits: { heapBytes: HEAP_BYTES, valueBytes: MAX_VALUE_BYTES, turnMs: TURN_MS, ...limits },
      engine: compiledEngine(),
      stopFlag: this.#stopFlag,
    };
    this.#turnMs = workerData.limits.turnMs;
    this.#booted = this.#nextTurn();
    this.#worker = new Worker(new URL("./worker.mjs", import.meta.url), {
      workerData,
      execArgv: [],
      // The thread's stack must outlast QuickJS's own, or deep recursion breaks the heap instead of throwing.
      resourceLimits: { stackSizeMb: 144 },
    });
    this.#worker.on("message", (turn: WorkerTurn) => this.#answer(turn));
    this.#worker.on("error", (error) => this.#end("sandbox_limit", `The script's sandbox failed: ${messageOf(error)}`));
  }

  async start({ path, body }: Program, setup: GuestSetup, maxRequests: number): Promise<WorkerTurn> {
    await this.#booted;
    return this.#play({ type: "start", json: JSON.stringify(setup), program: { path, body }, maxRequests });
  }

  deliver(delivery: Delivery, child?: Program): Promise<WorkerTurn> {
    const program = child && { path: child.path, body: child.body };
    return this.#play({ type: "deliver", json: JSON.stringify(delivery), program });
  }

  stop(): void {
    this.#end("cancelled", "The script was stopped.");
  }

  #nextTurn(): Promise<WorkerTurn> {
    return new Promise((resolve) => {
      this.#answer = resolve;
    });
  }

  async #play(command: WorkerCommand): Promise<WorkerTurn> {
    if (this.#fatal) return { messages: [], fatal: this.#fatal };
    const turn = this.#nextTurn();
    const overstay = `The script computed for ${this.#turnMs / 1000} seconds without waiting for an agent.`;
    const watchdog = setTimeout(() => this.#end("sandbox_limit", overstay), this.#turnMs + TURN_GRACE_MS);
    this.#worker.postMessage(command);
    return turn.finally(() => clearTimeout(watchdog));
  }

  #end(kind: "sandbox_limit" | "cancelled", message: string): void {
    this.#fatal ??= { kind, message, stack: "" };
    Atomics.store(this.#stopFlag, 0, 1);
    void this.#worker.terminate();
    this.#answer({ messages: [], fatal: this.#fatal });
  }
}
