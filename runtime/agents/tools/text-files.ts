// pi's file tools take every file for UTF-8. These keep them from showing garbage, and from spoiling any other file.
import { isUtf8 } from "node:buffer";
import { createReadStream, statSync } from "node:fs";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { EditOperations, ReadToolInput, ToolDefinition, WriteOperations } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { isBinary, NotText } from "../../common/files.ts";
import { LONGEST_LINE } from "./pages.ts";

/** While a file that is not UTF-8 is edited, each byte past ASCII is this much higher, where Unicode has no characters. */
const PRIVATE_USE = 0xf700;

export const isAscii = (text: string): boolean => !/[^\0-\x7f]/.test(text);

const refuseChange = (path: string, advice: string) =>
  new Error(`${path} is not UTF-8, so this would spoil its other characters. ${advice}`);
export const refuseNonAscii = (path: string): Error => refuseChange(path, "Add only ASCII to it. Nothing was changed.");

function checkText(path: string, bytes: Buffer): void {
  if (isBinary(bytes.toString("latin1", 0, 8000))) throw new NotText(path, NOT_TEXT);
}
const NOT_TEXT = "it is binary or UTF-16, not UTF-8 text";

/** The file that a tool's error says is no text. */
export const unreadableFileIn = ({ content }: { content?: { text?: string }[] }): string | undefined =>
  new RegExp(`^Cannot read (.*): ${NOT_TEXT}`).exec(content?.[0]?.text ?? "")?.[1];

export async function* onlyText(path: string, chunks: Iterable<Buffer> | AsyncIterable<Buffer>) {
  let isFirst = true;
  for await (const chunk of chunks) {
    if (isFirst) checkText(path, chunk);
    isFirst = false;
    yield chunk;
  }
}

/** Whether there is a file, and UTF-8 text would not fit in it. */
export const isOtherThanUtf8 = async (path: string): Promise<boolean> =>
  statSync(path, { throwIfNoEntry: false })?.isFile() === true && !isUtf8(await readFile(path));

export const EDIT_KEEPING_BYTES: Omit<EditOperations, "access"> = {
  async readFile(path) {
    const bytes = await readFile(path);
    checkText(path, bytes);
    if (isUtf8(bytes)) return bytes;
    const raise = (byte: string) => String.fromCharCode(PRIVATE_USE + byte.charCodeAt(0));
    return Buffer.from(bytes.toString("latin1").replace(/[\x80-\xff]/g, raise));
  },
  async writeFile(path, content) {
    if (!(await isOtherThanUtf8(path))) return writeFile(path, content);
    if (!isAscii(content.replace(/[\uf780-\uf7ff]/g, ""))) throw refuseNonAscii(path);
    // Latin-1 keeps the low byte of each character.
    await writeFile(path, content, "latin1");
  },
};

export const WRITE_OVER_UTF8_ONLY: WriteOperations = {
  mkdir: async (folder) => void (await mkdir(folder, { recursive: true })),
  async writeFile(path, content) {
    if (await isOtherThanUtf8(path)) throw refuseChange(path, "Use edit, with ASCII in oldText and newText.");
    await writeFile(path, content);
  },
};

/** It keeps no more than the part, as a line can be as long as its file. */
async function partOfLine(path: string, line: number, column: number): Promise<string> {
  let [number, length, part] = [1, 0, ""];
  for await (const chunk of createReadStream(path, "utf8")) {
    const pieces = (chunk as string).split("\n");
    const piece = pieces[line - number] ?? "";
    part += piece.slice(Math.max(0, column - 1 - length)).slice(0, LONGEST_LINE - part.length);
    length += piece.length;
    number += pieces.length - 1;
    if (number > line) break;
  }
  const end = column - 1 + part.length;
  const next = end < length ? `offset=${line} and column=${end + 1}` : `offset=${line + 1}`;
  const shown = `Showing characters ${column}-${end} of ${length} in line ${line}`;
  return `${part.toWellFormed()}\n\n[${shown}. Use ${next} to continue.]`;
}

let parameters: ToolDefinition["parameters"] | undefined;

/** For a line that is longer than a page, pi's read shows nothing and points to bash, which most agents lack. */
export function withLongLines(read: ToolDefinition, cwd: string): ToolDefinition {
  const column = Type.Optional(Type.Integer({ description: "Only to go on in a very long line" }));
  parameters ??= Type.Object({ ...(read.parameters as ReturnType<typeof Type.Object>).properties, column });
  return {
    ...read,
    parameters,
    async execute(id, given, ...rest) {
      const result = await read.execute(id, given, ...rest);
      const { truncation } = (result.details ?? {}) as { truncation?: { firstLineExceedsLimit: boolean } };
      if (!truncation?.firstLineExceedsLimit) return result;
      const { path, offset, column } = given as ReadToolInput & { column?: number };
      const text = await partOfLine(resolve(cwd, path), Math.max(1, offset ?? 1), Math.max(1, column ?? 1));
      return { content: [{ type: "text", text }], structuredContent: text, details: undefined };
    },
  };
}
