import { randomUUID } from "node:crypto";
import { lstatSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, messageOf, WorkflowError } from "./errors.ts";

export const MIB = 1024 * 1024;
export const PRIVATE_FILE = 0o600;
export const PRIVATE_FOLDER = 0o700;

export const isMissing = (error: unknown): boolean => codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";

/** A file that is there and can be opened, but is too large or is not UTF-8. */
export class NotText extends WorkflowError {
  constructor(path: string, why: string) {
    super("invalid_file", `Cannot read ${path}: ${why}.`);
  }
}

/** UTF-16 and binary formats are full of NULs. Source code may have a stray one. */
export const isBinary = (text: string): boolean => /\0.?\0/s.test(text.slice(0, 8000));

/** A file's text, or undefined if there is no such file. Any other trouble is an error that names the file. */
export function readText(path: string, { maxBytes = 64 * MIB, keepBom = false } = {}): string | undefined {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > maxBytes)
      throw new NotText(path, `it has ${stats.size} bytes, and the limit is ${maxBytes / MIB} MiB`);
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: keepBom }).decode(readFileSync(path));
  } catch (error) {
    if (isMissing(error)) return undefined;
    if (error instanceof NotText) throw error;
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new NotText(path, "it is not UTF-8 text. Save it as UTF-8");
    throw new WorkflowError("invalid_file", `Cannot read ${path}: ${messageOf(error)}.`, { cause: error });
  }
}

function isDangling(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() === true;
  } catch {
    return false;
  }
}

export function readJson(path: string): unknown {
  const text = readText(path);
  // What it led to may have been a limit or a denial.
  if (text === undefined && isDangling(path))
    throw new WorkflowError("invalid_file", `${path} is a symlink to a file that does not exist.`);
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    // V8 quotes the text around the fault, which may be a password.
    const why = messageOf(error).replace(/, (\.{3})?".*"(\.{3})? is not valid JSON$/s, "");
    throw new WorkflowError("invalid_file", `${path} is not valid JSON: ${why}`);
  }
}

/** The names in a folder, sorted; none if there is no such folder. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).sort();
  } catch (error) {
    if (isMissing(error)) return [];
    throw new WorkflowError("invalid_file", `Cannot list ${folder}: ${messageOf(error)}`, { cause: error });
  }
}

export function storageError(path: string, error: unknown): WorkflowError {
  const cause = codeOf(error) === "ENOSPC" ? "the disk is full" : messageOf(error);
  return new WorkflowError("storage", `Cannot write ${path}: ${cause}.`, { cause: error });
}

/** Runs a write, and reports its failure as a storage error that names the file. */
export function writing<T>(path: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    throw storageError(path, error);
  }
}

/**
 * A reader sees the old content or the new, never a part. write-file-atomic would not do: on a disk that fills up it
 * takes a short write for a whole one, and it writes through a symlink.
 */
export function writeAtomic(path: string, content: string | Uint8Array, mode = PRIVATE_FILE): void {
  writing(path, () => {
    mkdirSync(dirname(path), { recursive: true, mode: PRIVATE_FOLDER });
    const draft = `${path}.${randomUUID()}.tmp`;
    try {
      writeFileSync(draft, content, { mode });
      renameSync(draft, path);
    } catch (error) {
      rmSync(draft, { force: true });
      throw error;
    }
  });
}

export const writeJson = (path: string, value: unknown): void =>
  writeAtomic(path, `${JSON.stringify(value, null, 2)}\n`);
