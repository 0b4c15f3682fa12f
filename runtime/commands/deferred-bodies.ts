// What no launch needs. Together these would add a tenth to the loading that a pi's first launch waits for.
export { apply } from "./apply.ts";
export { exportBundle, importBundle } from "./library/bundles.ts";
export { format } from "./library/format.ts";
export { importClaude } from "./library/import-claude.ts";
export { runDue } from "./library/run-due.ts";
export { save } from "./library/save.ts";
export { addSchedule, listSchedules, removeSchedule } from "./library/schedules.ts";
export { runSetup } from "./setup.ts";
export { cleanUp, listChanges } from "./worktrees.ts";
