// The thread that holds one run's heap. Plain JavaScript, as Node loads no TypeScript from under node_modules.
/** @import { WorkerCommand, WorkerSetup, WorkerTurn } from "./protocol.ts" */
import { parentPort, workerData } from "node:worker_threads";
import { createHeap } from "./heap.mjs";

const report = (/** @type {WorkerTurn} */ turn) => parentPort?.postMessage(turn);
const takeTurn = await createHeap(/** @type {WorkerSetup} */ (workerData), report);
parentPort?.on("message", (/** @type {WorkerCommand} */ command) => report(takeTurn(command)));
report({ messages: [] });
