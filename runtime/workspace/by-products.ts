// What test runners and linters leave behind. It is nobody's work, so it counts as ignored even where a project has not
// said so, and its loss is no news. A file that git tracks is never one.
import { existsSync } from "node:fs";
import { isCovered } from "../../policy/wildcard.ts";
import { onDisk } from "./names.ts";

export const BY_PRODUCTS = [
  "__pycache__",
  ".coverage",
  ".coverage.*.*.*",
  ".eslintcache",
  ".hypothesis",
  ".mypy_cache",
  ".nox",
  ".nyc_output",
  ".phpunit.cache",
  ".phpunit.result.cache",
  ".pytest_cache",
  ".rspec_status",
  ".ruff_cache",
  ".stylelintcache",
  ".tox",
  "*.tsbuildinfo",
];

export const isNamedAsByProduct = (path: string): boolean =>
  path.split("/").some((name) => isCovered(name, BY_PRODUCTS));

/** A cache may also mark itself as one, as Cargo's target folder does. */
export const isByProduct = (top: string, path: string): boolean =>
  isNamedAsByProduct(path) || existsSync(onDisk(top, `${path}/CACHEDIR.TAG`));
