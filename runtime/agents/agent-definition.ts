import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { parseFrontmatter } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { fromAnyName } from "../../policy/tools.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { MIB, readText } from "../common/files.ts";
import { Format, PositiveInteger } from "../common/format.ts";
import { THINKING_LEVELS, type Thinking } from "./executor.ts";

export interface AgentType {
  name: string;
  instructions: string;
  path?: string;
  isReadOnly?: boolean;
  model?: string | undefined;
  thinking?: Thinking | undefined;
  maxTurns?: number | undefined;
  tools?: string[] | undefined;
  disallowedTools?: string[] | undefined;
}

const ToolList = Type.Array(Type.String());
const frontmatterFormat = new Format(
  Type.Partial(
    Type.Object({
      name: Type.String(),
      model: Type.String(),
      thinking: Type.Enum(THINKING_LEVELS),
      max_turns: PositiveInteger(),
      tools: ToolList,
      disallowed_tools: ToolList,
    }),
  ),
);

/** Every spelling of the keys that we read, in lower case and without "-" or "_". */
const KEYS = new Map([
  ["name", "name"],
  ["model", "model"],
  ["thinking", "thinking"],
  ["effort", "thinking"],
  ["maxturns", "max_turns"],
  ["tools", "tools"],
  ["disallowedtools", "disallowed_tools"],
]);

function toolsOf(names: string[] | undefined): string[] | undefined {
  if (!names || names.some((name) => name === "*" || name.toLowerCase() === "all")) return undefined;
  const ours = names.map((name) => (name.includes("__") ? name : fromAnyName(name)));
  return [...new Set(ours.filter((name) => name !== "none"))];
}

/** Names with commas, or a list in either of YAML's forms, however it is quoted and indented. A map is none. */
function toolNamesIn(text: string): string[] | undefined {
  // "Bash(git diff: *)" names Bash. Which commands may run is the policy's to say.
  const bare = text.replace(/\((?:[^()]|\([^()]*\))*\)/g, "").replace(/(^|\s)#.*/g, "");
  if (/:\s/.test(bare)) return undefined;
  return bare.split(/[\s,[\]"']+/).filter((word) => /[\w*]/.test(word));
}

/** As YAML reads it, or else as it stands: `name: Reviewer: strict` is no YAML, and still a name. */
function scalarIn(text: string): string | undefined {
  try {
    const { value } = parseFrontmatter(`---\nvalue: ${text}\n---`).frontmatter;
    return typeof value === "object" && value ? text.trim() : String(value ?? "").trim() || undefined;
  } catch {
    return text.trim();
  }
}

function fieldOf(key: string, text: string): unknown {
  const scalar = scalarIn(text);
  // An empty key says nothing, but `tools: ""` and `tools: []` say that there are none.
  if (scalar === undefined) return key.endsWith("tools") && /^\s*["']/.test(text) ? [] : undefined;
  if (key.endsWith("tools")) return toolNamesIn(text) ?? scalar;
  if (key === "max_turns") return /^\d+$/.test(scalar) ? Number(scalar) : scalar;
  return key === "thinking" ? scalar.toLowerCase() : scalar;
}

/** Each of our keys is read by itself: real frontmatter, and its description above all, is often not valid YAML. */
function splitFrontmatter(text: string): { fields: Record<string, unknown>; body: string } {
  const lines = text.trimStart().split(/\r\n?|\n/);
  if (lines[0]?.trim() !== "---") return { fields: {}, body: lines.join("\n") };
  const end = lines.findIndex((line, index) => index > 0 && line.trimEnd() === "---");
  if (end < 0) throw new Error('its frontmatter has no closing "---"');
  const head = lines.slice(1, end);
  const indent = head.find((line) => /^\s*[^\s#]/.test(line))?.search(/\S/) ?? 0;
  const entries = head.join("\n").split(new RegExp(`\\n[ \\t]{0,${indent}}(?=[^\\s\\-\\]#])`));
  const ours = entries.flatMap((entry) => {
    const [, spelling = "", value = ""] = /^["']?([\w-]+)["']?\s*:(.*)$/s.exec(entry.trim()) ?? [];
    const key = KEYS.get(spelling.toLowerCase().replace(/[-_]/g, ""));
    return key ? [[key, fieldOf(key, value)]] : [];
  });
  return { fields: Object.fromEntries(ours), body: lines.slice(end + 1).join("\n") };
}

/** A Markdown agent definition, or the error that names its file and field. */
export function readAgentDefinition(path: string): { name: string; type: AgentType | Error } {
  let name = basename(path).slice(0, -".md".length);
  try {
    // The text goes to a model, so a link in a repository must not be able to name a key file.
    if (!/\.md$/i.test(realpathSync(path))) throw new Error("it is a symlink to a file that is not Markdown");
    const text = readText(path, { maxBytes: MIB });
    if (!text?.trim()) throw new Error("it is empty");
    const { fields, body } = splitFrontmatter(text);
    name = String(fields.name ?? name);
    const { model, thinking, max_turns, tools, disallowed_tools } = frontmatterFormat.parse(
      fields,
      "invalid_file",
      path,
    );
    const type = {
      name,
      path,
      instructions: body.trim(),
      model: model?.toLowerCase() === "inherit" ? undefined : model,
      thinking,
      maxTurns: max_turns,
      tools: toolsOf(tools),
      disallowedTools: toolsOf(disallowed_tools),
    };
    return { name, type };
  } catch (error) {
    return { name, type: error instanceof WorkflowError ? error : new Error(`${path}: ${messageOf(error)}`) };
  }
}
