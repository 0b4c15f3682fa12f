// pi's grep, over the files that the agent may have. Its own would count a withheld file's matches, and so spell the file out.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { createInterface } from "node:readline";
import {
  createGrepToolDefinition,
  DEFAULT_MAX_BYTES,
  formatSize,
  type GrepToolInput,
  getAgentDir,
  type ToolDefinition,
  truncateHead,
  truncateLine,
} from "@earendil-works/pi-coding-agent";
import { type Authority, isOutput } from "../../../policy/guard.ts";
import { decodeNames, pathFrom } from "../../workspace/names.ts";
import { checkerOfParts, whyWithheld } from "../../workspace/withheld.ts";
import { isNotInstalled, patternFlagsOf, programOf, scopeFlagsOf } from "./programs.ts";

const DEFAULT_LIMIT = 100;

interface Line {
  file: string;
  number: number;
  text: string;
  isMatch: boolean;
}

const textOf = ({ text, bytes = "" }: { text?: string; bytes?: string }, decode = (raw: Buffer) => raw.toString()) =>
  text ?? decode(Buffer.from(bytes, "base64"));

/** In the order of their paths, so that a result which is cut at its limit is the same each time. */
async function* search(input: GrepToolInput, target: string, signal: AbortSignal | undefined): AsyncGenerator<Line> {
  const { context = 0 } = input;
  const isFolder = statSync(target).isDirectory();
  const flags = [
    ...["--json", "--line-number", "--sort=path", ...scopeFlagsOf(input), ...patternFlagsOf(input)],
    ...(context >= 1 ? [`--context=${Math.min(Math.floor(context), DEFAULT_MAX_BYTES)}`] : []),
  ];
  const rg = spawn(programOf("rg", getAgentDir()), [...flags, "--", isFolder ? "." : target], {
    cwd: isFolder ? target : undefined,
    stdio: ["ignore", "pipe", "pipe"],
    signal,
  });
  let complaint = "";
  rg.stderr.on("data", (data) => {
    complaint += data;
  });
  const closed = once(rg, "close");
  closed.catch(() => {});
  try {
    for await (const row of createInterface({ input: rg.stdout })) {
      const { type, data } = JSON.parse(row);
      if (type !== "match" && type !== "context") continue;
      const file = resolve(target, textOf(data.path, decodeNames));
      yield { file, number: data.line_number, text: textOf(data.lines), isMatch: type === "match" };
    }
    const [exitCode] = await closed;
    if (exitCode !== 0 && exitCode !== 1) throw new Error(complaint.trim() || `ripgrep exited with code ${exitCode}`);
  } finally {
    rg.kill();
    rg.stdout.destroy();
  }
}

async function* withoutWithheld(lines: AsyncIterable<Line>, authority: Authority): AsyncGenerator<Line> {
  let current: { file: string; isWithheld: boolean; check: Awaited<ReturnType<typeof checkerOfParts>> } | undefined;
  for await (const line of lines) {
    const { file, text } = line;
    if (current?.file !== file) {
      const isWithheld = (await whyWithheld(file, "read", authority)) !== undefined;
      current = { file, isWithheld, check: isWithheld ? undefined : await checkerOfParts(file, authority) };
    }
    if (current.isWithheld) continue;
    const holdsCredential = await current.check?.(text).catch(() => true);
    if (!holdsCredential) yield line;
  }
}

/** In pi's own form, which models know. `files` are those with a match, unless the result is cut. */
async function describe(lines: AsyncIterable<Line>, input: GrepToolInput, target: string) {
  const limit = Math.max(1, Math.floor(input.limit ?? DEFAULT_LIMIT));
  const rows: string[] = [];
  const notices: string[] = [];
  const files = new Set<string>();
  let [matches, bytes, hasLongLines] = [0, 0, false];
  let last: Line | undefined;
  for await (const line of lines) {
    const isPastLimit = matches === limit;
    const trailsLast = line.file === last?.file && line.number <= last.number + (input.context ?? 0);
    if (isPastLimit && line.isMatch && notices.length === 0)
      notices.push(`${limit} matches limit reached. Use limit=${limit * 2} for more, or refine pattern`);
    if (isPastLimit && !trailsLast) {
      if (notices.length > 0) break;
      continue;
    }
    const mark = line.isMatch && !isPastLimit ? ":" : "-";
    const { text, wasTruncated } = truncateLine(line.text.replace(/\r?\n?$/, ""));
    const row = `${pathFrom(target, line.file) || basename(target)}${mark}${line.number}${mark} ${text}`.toWellFormed();
    hasLongLines ||= wasTruncated;
    if (mark === ":") [matches, last] = [matches + 1, line];
    rows.push(row);
    files.add(pathFrom(target, line.file));
    bytes += Buffer.byteLength(row) + 1;
    if (bytes > DEFAULT_MAX_BYTES + 1) break;
  }
  if (rows.length === 0) return { text: "No matches found", files: [] };
  const { content, truncated } = truncateHead(rows.join("\n"), { maxLines: rows.length });
  if (truncated) notices.push(`${formatSize(DEFAULT_MAX_BYTES)} limit reached`);
  const isCut = notices.length > 0;
  if (hasLongLines) notices.push("Some lines truncated to 500 chars. Use read tool to see full lines");
  const text = notices.length > 0 ? `${content}\n\n[${notices.join(". ")}]` : content;
  return { text, files: isCut ? undefined : [...files] };
}

export function createGrepTool(authority: Authority): ToolDefinition {
  const pis = createGrepToolDefinition(authority.cwd) as unknown as ToolDefinition;
  return {
    ...pis,
    async execute(id, given, signal, ...rest) {
      const input = given as GrepToolInput;
      const target = resolve(authority.cwd, input.path ?? ".");
      const grep = () => {
        const lines = search(input, target, signal);
        return describe(isOutput(target, authority) ? lines : withoutWithheld(lines, authority), input, target);
      };
      const { text, files } = await grep().catch(async (error) => {
        if (!isNotInstalled(error)) throw error;
        // pi's tool downloads ripgrep, or says why it cannot.
        await pis.execute(id, { pattern: "^", path: process.execPath, limit: 1 }, signal, ...rest);
        return grep();
      });
      return { content: [{ type: "text", text }], details: { files } };
    },
  };
}
