// The thread that holds a run's heap. Plain JavaScript, as Node loads no TypeScript from under node_modules.
/** @import { HeapSetup, WorkerCommand, WorkerTurn } from "./protocol.ts" */
import { workerData as compiledQuickJs, parentPort } from "node:worker_threads";
import { createHeap } from "./heap.mjs";

const report = (/** @type {WorkerTurn} */ turn) => parentPort?.postMessage(turn);
/** @type {(command: WorkerCommand) => WorkerTurn} */
let takeTurn;

parentPort?.on("message", async (/** @type {HeapSetup | WorkerCommand} */ command) => {
  if (command.type !== "create") return report(takeTurn(command));
  takeTurn = await createHeap(command, compiledQuickJs, report);
  report({ messages: [] });
});
