export const APPROVE_FLAG = "approve-workflows";
export const LAUNCH_ENTRY = "workflow-launch";
export const RESULT_MESSAGE = "workflow-result";
export const OUTPUT_MESSAGE = "workflow-output";
/** The one command of the pi that owns a detached run. */
export const OWNER_COMMAND = "workflow-detached-run";
/** The one command of a pi that `pi-workflow` starts. bridge/call-pi.mjs has the name too. */
export const BRIDGE_COMMAND = "workflow-bridge";
