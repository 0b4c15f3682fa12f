import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const PACKAGE_ROOT = fileURLToPath(new URL("..", import.meta.url)).replace(/[\\/]$/, "");

/** The pi to run: the development dependency, unless PI_CLI names another one's script. */
export const PI_CLI = process.env.PI_CLI ?? join(PACKAGE_ROOT, "node_modules", ".bin", "pi");

export const BIN = join(PACKAGE_ROOT, "runtime", "bin.mjs");

/** What runs it: this Node, unless PI_RUNTIME names another, or Bun. */
export const PI_RUNTIME = process.env.PI_RUNTIME ?? process.execPath;
