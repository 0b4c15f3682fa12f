#!/usr/bin/env node
// `pi-workflow`.
const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
if (major * 1000 + minor < 22_019) {
  console.error(`pi-workflow needs Node 22.19 or later, and this is ${process.versions.node}.`);
  process.exit(2);
}
const { load } = await import("./loader/load.mjs");
const words = process.argv.slice(2);
// Scripts ask for the status again and again, and that need not read the bytecode of a launch.
const { commandLine, mcp } = await load(words[0] === "status" ? "status" : "launch");
await (await commandLine()).main(words, async (options) => (await mcp()).serve(options));
