export const APPROVE_FLAG = "approve-workflows";
export const LAUNCH_ENTRY = "workflow-launch";
export const RESULT_MESSAGE = "workflow-result";
export const OUTPUT_MESSAGE = "workflow-output";
/** The one command of the pi that owns a detached run. */
export const OWNER_COMMAND = "workflow-detached-run";
