// A file's name is bytes. Here it is a string with "/" between folders, in which a byte that is not UTF-8 is the lone
// surrogate U+DC00 + byte, as in Python. Whatever goes to git or to the file system is turned back first.
import { isUtf8 } from "node:buffer";
import { relative, sep } from "node:path";
import { someOf } from "../common/text.ts";

const ESCAPE = 0xdc00;
const ESCAPED_BYTE = /([\udc80-\udcff])/gu;

export function decodeNames(bytes: Buffer): string {
  if (isUtf8(bytes)) return bytes.toString();
  return bytes.toString("latin1").replace(/[\x80-\xff][\x80-\xbf]*/g, (run) => {
    const part = Buffer.from(run, "latin1");
    const length = [2, 3, 4].find((length) => isUtf8(part.subarray(0, length))) ?? 0;
    const strays = [...part.subarray(length)].map((byte) => String.fromCharCode(ESCAPE + byte));
    return part.toString("utf8", 0, length) + strays.join("");
  });
}

export function encodeNames(text: string): Buffer {
  const parts = text.split(ESCAPED_BYTE);
  return Buffer.concat(
    parts.map((part, nth) => (nth % 2 ? Buffer.of(part.charCodeAt(0) - ESCAPE) : Buffer.from(part))),
  );
}

/** For the functions of node:fs. */
export function onDisk(top: string, path: string): string | Buffer {
  const whole = `${top}/${path}`;
  return whole.isWellFormed() ? whole : encodeNames(whole);
}

/** For people and for the journal: such a byte is spelt \xe9. */
export const shownName = (path: string): string =>
  path.replace(ESCAPED_BYTE, (byte) => `\\x${(byte.charCodeAt(0) - ESCAPE).toString(16)}`);

export const someNames = (paths: readonly string[], shown = 10): string => someOf(paths.map(shownName), shown);

/** As git writes it, on Windows too. */
export const pathFrom = (top: string, path: string): string => relative(top, path).replaceAll(sep, "/");

/** The folders that a path lies in, the outermost first. */
export const foldersOf = (path: string): string[] => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

/** Whether the path is one of the set, or lies in one. */
export const isWithin = (paths: ReadonlySet<string>, path: string): boolean =>
  paths.has(path) || foldersOf(path).some((folder) => paths.has(folder));
