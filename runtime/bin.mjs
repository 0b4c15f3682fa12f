#!/usr/bin/env node
// `pi-workflow`. It and its two front ends are plain JavaScript, as Node strips no types under node_modules.
import { readArguments } from "./bridge/arguments.mjs";

const given = readArguments(process.argv.slice(2));
const { main } = given.isMcp ? await import("./mcp/server.mjs") : await import("./cli/main.mjs");
process.exitCode = await main(given);
