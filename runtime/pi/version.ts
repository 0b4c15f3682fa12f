import { join } from "node:path";
import { getPackageDir } from "@earendil-works/pi-coding-agent";
import { WorkflowError } from "../common/errors.ts";
import { readJson } from "../common/files.ts";

export const OLDEST_PI = "1.10.0";

/** A program that has pi built in has a version of its own, which says nothing. */
export function refuseOldPi(packageDir = getPackageDir()): void {
  const { name = "", version = "" } = (readJson(join(packageDir, "package.json")) ?? {}) as Record<string, string>;
  if (name.endsWith("/pi-coding-agent") && version.localeCompare(OLDEST_PI, "en", { numeric: true }) < 0)
    throw new WorkflowError(
      "wrong_state",
      `Workflows need pi ${OLDEST_PI} or later, and this is ${version}. Run: pi update`,
    );
}
