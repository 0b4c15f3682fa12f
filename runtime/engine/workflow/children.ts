import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { Type } from "typebox";
import { failureOf, WorkflowError } from "../../common/errors.ts";
import { readText } from "../../common/files.ts";
import { Format } from "../../common/format.ts";
import { readScript, type Script } from "../../script/parse.ts";
import type { Environment } from "../environment.ts";

/** A name, or a path with a ".js" or ".mjs" ending. `key` stands for it in the journal. */
export type ChildTarget = { key: string } & ({ name: string } | { scriptPath: string });

const targetFormat = new Format(Type.Partial(Type.Object({ name: Type.String(), scriptPath: Type.String() })));
const DECLARES_META = /\bexport\s+const\s+meta\b/;
const SCRIPT_ENDING = /\.m?js$/i;

export function childTargetOf(given: unknown): ChildTarget {
  const spelled = typeof given === "string" ? { [SCRIPT_ENDING.test(given) ? "scriptPath" : "name"]: given } : given;
  const { name, scriptPath } = targetFormat.parse(spelled ?? {}, "invalid_call", "workflow()");
  if (scriptPath && SCRIPT_ENDING.test(scriptPath)) return { key: `path:${scriptPath}`, scriptPath };
  if (name && !scriptPath) return { key: `name:${name}`, name };
  throw new WorkflowError(
    "invalid_call",
    "workflow() takes a saved workflow's name, or the { scriptPath } of a .js or .mjs file.",
  );
}

/** A relative path is looked for beside the parent first, then in the project. */
export function loadChild(target: ChildTarget, parent: Script, env: Environment): Script {
  if ("name" in target) return env.library.find(target.name);
  const beside = resolve(dirname(resolve(env.project, parent.path)), target.scriptPath);
  const path = existsSync(beside) ? beside : env.library.pathOf(target.scriptPath);
  try {
    return readScript(path);
  } catch (error) {
    // The error quotes a line, and a script can name any file, also one that holds a secret.
    if (failureOf(error).line === undefined || DECLARES_META.test(readText(path) ?? "")) throw error;
    throw new WorkflowError("invalid_script", `${path} is not a workflow: it has no "export const meta".`);
  }
}
