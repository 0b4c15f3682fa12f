import { readFileSync } from "node:fs";

export const packageVersion = (): string =>
  JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8")).version;

/** Node refuses a flag that it does not know, so a later one gets none. */
export const takesV8Flags = !process.versions.bun && Number.parseInt(process.versions.node, 10) <= 26;
