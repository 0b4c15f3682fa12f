// Gives a new pi its arguments through the environment. They may hold keys, and every user can list a command line.
import { pathToFileURL } from "node:url";

/** @type {{ script?: string, words: string[], bunOptions?: string }} */
const { script, words, bunOptions = "" } = JSON.parse(process.env.PI_WORKFLOW_ARGUMENTS ?? "");
delete process.env.PI_WORKFLOW_ARGUMENTS;
process.argv.push(...words);
if (script) {
  process.argv[1] = script;
  await import(pathToFileURL(script).href);
} else {
  // A compiled pi has preloaded this file, and its subprocesses must not.
  process.env.BUN_OPTIONS = bunOptions;
}
