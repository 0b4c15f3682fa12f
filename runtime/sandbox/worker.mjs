// The thread that holds one run's heap. Plain JavaScript, as Node loads no TypeScript from under node_modules.
/** @import { WorkerCommand, WorkerSetup } from "./protocol.ts" */
import { parentPort, workerData } from "node:worker_threads";
import { createHeap } from "./heap.mjs";

const takeTurn = await createHeap(/** @type {WorkerSetup} */ (workerData));
parentPort?.on("message", (/** @type {WorkerCommand} */ command) => parentPort?.postMessage(takeTurn(command)));
parentPort?.postMessage({ messages: [] });
