// The door to what only a typed command needs. A launch by the model does without it.

export { runCommand } from "../commands/dispatch.ts";
export { completeCommand, completeRun } from "./complete.ts";
export { inspect } from "./inspect.ts";
