// The ways into the bundle. Each evaluates only the modules that it needs.
export { useConfigDir } from "../common/config-dir.ts";
export { loadCount } from "../common/lazy.ts";

export const extension = () => import("../pi/register.ts");
export const agentHost = () => import("../agents/host/extension.ts");
export const detachedRun = () => import("../pi/detach/extension.ts");
export const serving = () => import("../pi/serving.ts");
export const commandLine = () => import("../cli/main.ts");
export const mcp = () => import("../mcp/server.ts");
export const owner = () => import("../standalone/detached-run.ts");
export const api = () => import("../api/api.ts");
