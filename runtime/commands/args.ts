// A workflow's args: the rest of the line, or a file for those that a command line cannot hold.
import { createReadStream } from "node:fs";
import { resolveLikePi } from "../../policy/paths.ts";
import { codeOf, messageOf, WorkflowError } from "../common/errors.ts";
import { isMissing, MIB } from "../common/files.ts";
import { MAX_VALUE_BYTES, normalizeArgs } from "../script/args.ts";
import { type ParsedLine, unquoted } from "./line.ts";
import type { Session } from "./session.ts";

/** As a stream, so that a pipe will do, such as a shell's <(…). */
async function textIn(stream: NodeJS.ReadableStream, name: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream) {
      size += chunk.length;
      if (size > MAX_VALUE_BYTES) throw new Error(`it is larger than ${MAX_VALUE_BYTES / MIB} MiB`);
      chunks.push(chunk as Buffer);
    }
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch (error) {
    if (isMissing(error)) throw new WorkflowError("not_found", `There is no file ${name}.`, { cause: error });
    const isOtherEncoding = codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA";
    const why = isOtherEncoding ? "it is not UTF-8 text. Save it as UTF-8" : messageOf(error);
    throw new WorkflowError("invalid_args", `Cannot read ${name}: ${why}.`, { cause: error });
  }
}

async function argsInFile(path: string, { places, stdin }: Session): Promise<unknown> {
  const name = path === "-" ? "stdin" : resolveLikePi(path, places.project);
  const stream = path === "-" ? stdin?.() : createReadStream(name);
  if (!stream) throw new WorkflowError("usage", "--args-file - reads stdin, which pi keeps for itself. Give a path.");
  const text = (await textIn(stream, name)).replaceAll("\r\n", "\n").trim();
  // The step that should have filled it has failed, and the script's defaults would be the wrong job.
  if (!text) throw new WorkflowError("invalid_args", `There are no args in ${name}: it is empty.`);
  if (!/\.json$/i.test(name) && !/^(\{|\[\s*["{[])/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new WorkflowError("invalid_args", `${name} is not valid JSON: ${messageOf(error)}`, { cause: error });
  }
}

/** Undefined if the line gives none. */
export async function argsOf({ flags, rest, isSplit }: ParsedLine, session: Session): Promise<unknown> {
  const path = flags.get("args-file");
  if (path !== undefined && rest) throw new WorkflowError("usage", "Give the args or --args-file, not both.");
  if (path !== undefined) return argsInFile(path, session);
  // A script that finds no fields in its args may go on with its defaults, and spend on the wrong job.
  if (/^'?\{/.test(rest) && normalizeArgs(rest) === rest)
    session.io.warn('The args are not valid JSON, so the script gets them as text. JSON looks like {"path": "src"}.');
  return (isSplit ? rest : unquoted(rest)) || undefined;
}
