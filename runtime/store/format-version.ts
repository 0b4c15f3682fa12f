// The version of a stored run's format. docs/architecture.md has the rule for raising it.
import { WorkflowError } from "../common/errors.ts";

export const FORMAT_VERSION = 3;

export const WRITTEN_BY_NEWER = "written by a newer version";

/** The version that run.json or a line of the journal states, if this code is too old for it. */
export function newerVersionOf(value: unknown): number | undefined {
  const version = (value as { formatVersion?: unknown } | null)?.formatVersion;
  return typeof version === "number" && version > FORMAT_VERSION ? version : undefined;
}

/** Comes before any check of a value's shape, which a newer version may have changed. */
export function refuseNewer(value: unknown, path: string): void {
  const version = newerVersionOf(value);
  if (version === undefined) return;
  throw new WorkflowError(
    "invalid_file",
    `${path} was ${WRITTEN_BY_NEWER} of pi-workflow-runtime: it has format version ${version}, newer than ` +
      `${FORMAT_VERSION}. Update pi-workflow-runtime to open it.`,
  );
}
