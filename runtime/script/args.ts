import { WorkflowError } from "../common/errors.ts";
import { MIB } from "../common/files.ts";

export const MAX_VALUE_BYTES = 16 * MIB;

/** Text that is a JSON object or array is parsed, once. Everything else reaches the script as it came. */
export function normalizeArgs(args: unknown): unknown {
  if (args !== undefined && Buffer.byteLength(JSON.stringify(args)) > MAX_VALUE_BYTES) {
    throw new WorkflowError(
      "invalid_args",
      "args is larger than 16 MiB. Pass a path, and let the agents read the file.",
    );
  }
  if (typeof args !== "string" || !/^\s*[[{]/.test(args)) return args;
  try {
    return JSON.parse(args.trim());
  } catch {
    return args;
  }
}
