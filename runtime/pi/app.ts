// The one door to everything that is loaded on first use.

export { bind } from "./binding.ts";
export { completeCommand, completeRun } from "./commands/complete.ts";
export { loadDeferred } from "./commands/deferred.ts";
export { runCommand } from "./commands/dispatch.ts";
export { inspect } from "./inspect.ts";
export { REQUESTS, runTool, statusTool } from "./tools.ts";
export { RunTracker } from "./tracker.ts";
