// Stored conversations. Each attempt's transcript is one part, and begins by saying which part it follows, if any.
// So a conversation has the name of its last part, it never changes, and going on from it makes a new one.
import { closeSync, copyFileSync, existsSync, linkSync, openSync, readSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { type Earlier, type TurnLine, TurnLineSchema } from "../agents/turns.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { namesIn, writing } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { ConversationName, ObjectId, Sha256 } from "./events.ts";
import type { RunFolder } from "./folder.ts";
import { NEWLINE } from "./line-reader.ts";

const MAX_START_BYTES = 512;

/** A conversation up to its last whole step. */
const PositionSchema = Type.Object({ name: ConversationName, bytes: Type.Integer({ minimum: 0 }) });
export type Position = Static<typeof PositionSchema>;

const StartSchema = Type.Object({
  role: Type.Literal("start"),
  follows: Type.Optional(PositionSchema),
  /** Its call's prompt is in an earlier part. */
  goesOn: Type.Optional(Type.Boolean()),
});
export type Start = Static<typeof StartSchema>;

/** A writer's files at this point. It has no tree if they could not be stored. */
const FilesSchema = Type.Object({
  role: Type.Literal("files"),
  tree: Type.Optional(ObjectId),
  ignored: Type.Optional(Type.Array(Type.String())),
});
export type Files = Static<typeof FilesSchema>;

const startFormat = new Format(StartSchema);
const filesFormat = new Format(FilesSchema);
const lineFormat = new Format(TurnLineSchema);
/** Like agents have the same system message, so it is stored once. */
const systemFormat = new Format(Type.Object({ hash: Sha256 }));

export interface Conversation extends Earlier {
  end: Position;
  /** The latest among the last call's own lines. */
  files: Files | undefined;
}

interface Part {
  start: Start;
  lines: TurnLine[];
  files: Files | undefined;
  bytes: number;
}

/** It ends before the first line that is torn, as a kill or a power cut leaves one. */
function parsePart(bytes: Buffer, path: string): Part {
  let part: Part | undefined;
  let unconfirmed: TurnLine[] = [];
  for (let from = 0, to = bytes.indexOf(NEWLINE); to >= 0; from = to + 1, to = bytes.indexOf(NEWLINE, from)) {
    let value: { role?: unknown; mark?: unknown } | null;
    try {
      value = JSON.parse(bytes.toString("utf8", from, to));
    } catch {
      // A power cut leaves NULs where it lost a write, and nothing after them had been promised to be on disk.
      if (to === bytes.length - 1 || bytes.subarray(from, to).includes(0)) break;
      throw new WorkflowError("invalid_file", `${path} is damaged.`);
    }
    if (!part) part = { start: startFormat.parse(value, "invalid_file", path), lines: [], files: undefined, bytes: 0 };
    else if (value?.role === "files") part.files = filesFormat.parse(value, "invalid_file", path);
    else if (value?.mark) unconfirmed.push(lineFormat.parse(value, "invalid_file", path));
    if (value?.role !== "files" && unconfirmed[0]?.mark.needsFiles) continue;
    part.lines.push(...unconfirmed);
    part.bytes = to + 1;
    unconfirmed = [];
  }
  if (!part) throw new WorkflowError("invalid_file", `${path} is damaged.`);
  return part;
}

const read = (path: string) =>
  readFile(path).catch((error) => {
    throw new WorkflowError("invalid_file", `Cannot read ${path}: ${messageOf(error)}`, { cause: error });
  });

async function withSystemMessage(line: TurnLine, folder: RunFolder): Promise<TurnLine> {
  if (line.role !== "system") return line;
  const { hash } = systemFormat.parse(line, "invalid_file", folder.agentsDir);
  const { hash: _hash, ...rest } = line as TurnLine & { hash: string };
  return { ...rest, ...JSON.parse((await read(folder.systemMessagePath(hash))).toString()) };
}

/** Throws `invalid_file` if a part of it is missing or damaged. */
export async function readConversation(folder: RunFolder, name: string): Promise<Conversation> {
  const parts = new Map<string, Part>();
  for (let next: Partial<Position> | undefined = { name }; next?.name; next = parts.get(next.name)?.start.follows) {
    const path = folder.conversationPath(next.name);
    const part = parsePart((await read(path)).subarray(0, next.bytes), path);
    if (parts.has(next.name) || part.bytes !== (next.bytes ?? part.bytes))
      throw new WorkflowError("invalid_file", `${path} has been changed since the run stored it.`);
    parts.set(next.name, part);
  }
  const latestFirst = [...parts.values()];
  const own = latestFirst.slice(0, latestFirst.findIndex(({ start }) => !start.goesOn) + 1);
  const lines = latestFirst.toReversed().flatMap((part) => part.lines);
  return {
    lines: await Promise.all(lines.map((line) => (line.role === "system" ? withSystemMessage(line, folder) : line))),
    ownFrom: lines.length - own.reduce((count, part) => count + part.lines.length, 0),
    end: { name, bytes: parts.get(name)?.bytes ?? 0 },
    files: own.find(({ files }) => files)?.files,
  };
}

/** Undefined if there is no such part, as with the transcripts of version 1. */
export function startOf(folder: RunFolder, name: string): Start | undefined {
  try {
    const descriptor = openSync(folder.conversationPath(name), "r");
    const bytes = Buffer.alloc(MAX_START_BYTES);
    try {
      readSync(descriptor, bytes);
    } finally {
      closeSync(descriptor);
    }
    return startFormat.parse(JSON.parse(bytes.toString("utf8", 0, bytes.indexOf(NEWLINE))), "invalid_file", name);
  } catch {
    return undefined;
  }
}

/** Gives the paths that are copies, and so not yet on disk. Hard links cost no space, where the disk has them. */
export function inheritConversations(names: string[], from: RunFolder, to: RunFolder): string[] {
  const copies: string[] = [];
  const share = (source: string, target: string) => {
    try {
      linkSync(source, target);
    } catch {
      writing(target, () => copyFileSync(source, target));
      copies.push(target);
    }
  };
  const wanted = new Set(names);
  for (const name of wanted) {
    const start = startOf(from, name);
    if (start) share(from.conversationPath(name), to.conversationPath(name));
    if (start?.follows) wanted.add(start.follows.name);
  }
  const systemMessages = names.length > 0 ? namesIn(from.agentsDir).filter((name) => name.endsWith(".json")) : [];
  for (const name of systemMessages) share(join(from.agentsDir, name), join(to.agentsDir, name));
  return copies;
}

export const hasConversation = (folder: RunFolder, name: string): boolean => existsSync(folder.conversationPath(name));
