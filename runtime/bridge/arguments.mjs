// What `pi-workflow` takes for itself from its arguments. The rest is read in pi, by the one table of subcommands.
import { readFileSync } from "node:fs";

const PI_FLAGS = ["--approve", "--no-approve"];

/** @type {string} */
export const VERSION = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url), "utf8")).version;

/** @typedef {ReturnType<typeof readArguments>} Arguments */

/** @param {string[]} all */
export function readArguments(all) {
  const end = all.includes("--") ? all.indexOf("--") : all.length;
  const options = all.slice(0, end).filter((word) => !PI_FLAGS.includes(word));
  const asksForHelp = options.includes("--help") || options.includes("-h");
  const asksForVersion = options.includes("--version");
  return {
    words: [...options, ...all.slice(end)],
    piFlags: all.slice(0, end).filter((word) => PI_FLAGS.includes(word)),
    asksForHelp,
    asksForVersion,
    hasYes: options.includes("--yes"),
    isMcp: options.find((word) => word !== "--approve-workflows") === "mcp" && !asksForHelp && !asksForVersion,
  };
}
