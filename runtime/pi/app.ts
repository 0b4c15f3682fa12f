// The door to what is loaded on first use. The commands have their own, typed.ts.

export { REQUESTS, runTool, statusTool } from "../commands/tools.ts";
export { bind } from "./binding.ts";
export { RunTracker } from "./tracker.ts";
