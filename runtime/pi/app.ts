// The door to what is loaded on first use. The commands have their own, typed.ts.

export { bind } from "./binding.ts";
export { sessionOf } from "./session.ts";
export { REQUESTS, runTool, statusTool } from "./tools.ts";
export { RunTracker } from "./tracker.ts";
