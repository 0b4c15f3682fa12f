// The one door to everything that is loaded on first use.

export { bind } from "./binding.ts";
export { completeCommand, completeRun } from "./commands/complete.ts";
export { runCommand } from "./commands/dispatch.ts";
export { REQUESTS, runTool, statusTool } from "./tools.ts";
export { RunTracker } from "./tracker.ts";

import { lazy } from "../common/lazy.ts";
import { loadApprovalScreen } from "../ui/approval-dialog.ts";
import type { Session } from "./session.ts";

const loadInspect = lazy(() => import("./inspect.ts"));
const loadCards = lazy(() => import("../ui/cards.ts"));

export const inspect = async (line: string, session: Session) => (await loadInspect()).inspect(line, session);

/** For compiling them ahead of their first use. */
export const loadScreens = () => Promise.all([loadInspect(), loadCards(), loadApprovalScreen()]);
