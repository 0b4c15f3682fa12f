// The one door to everything that is loaded on first use.
export { completeCommand } from "./commands/complete.ts";
export { runCommand } from "./commands/dispatch.ts";
export { Desk } from "./desk.ts";
export { runTool, statusTool } from "./tools.ts";
