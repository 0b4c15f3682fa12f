import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { parseFrontmatter } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { messageOf, WorkflowError } from "../../policy/support/errors.ts";
import { MIB, readText } from "../../policy/support/files.ts";
import { Format, PositiveInteger } from "../../policy/support/format.ts";
import { fromAnyName } from "../../policy/tools.ts";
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

const ToolList = Type.Unsafe<string | string[]>({ type: ["string", "array"], items: { type: "string" } });
const frontmatterFormat = new Format(
  Type.Partial(
    Type.Object({
      name: Type.Unsafe<string | number>({ type: ["string", "number"] }),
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

function toolsOf(list: string | string[] | undefined): string[] | undefined {
  if (list === undefined) return undefined;
  const names = [list]
    .flat()
    .join(",")
    .split(/[\s,]+/)
    .filter(Boolean);
  if (names.some((name) => name === "*" || name.toLowerCase() === "all")) return undefined;
  const ours = names.map((name) => (name.includes("__") ? name : fromAnyName(name)));
  return [...new Set(ours.filter((name) => name !== "none"))];
}

function tidied(key: string, value: string): string {
  if (key === "thinking") return value.toLowerCase();
  if (key === "max_turns") return value.replace(/["']/g, "");
  // "Bash(git diff: *)" names Bash, and is no YAML. Which commands may run is the policy's to say.
  return key.endsWith("tools") ? value.replace(/\([^()]*\)/g, "") : value;
}

/** Only our keys reach the YAML parser: real descriptions are often not valid YAML, and we have no use for them. */
function splitFrontmatter(text: string): { entries: string; body: string } {
  const lines = text.trimStart().split(/\r\n?|\n/);
  if (lines[0]?.trim() !== "---") return { entries: "", body: lines.join("\n") };
  const end = lines.findIndex((line, index) => index > 0 && line.trimEnd() === "---");
  if (end < 0) throw new Error('its frontmatter has no closing "---"');
  const entries = lines
    .slice(1, end)
    .join("\n")
    .split(/\n(?=[^\s\-\]#])/);
  const ours = entries.flatMap((entry) => {
    const [, spelling = "", value = ""] = /^([\w-]+)\s*:(.*)$/s.exec(entry.trim()) ?? [];
    const key = KEYS.get(spelling.toLowerCase().replace(/[-_]/g, ""));
    if (!key || !value.trim() || value.trim() === "*") return [];
    return [[key, `${key}: ${tidied(key, value)}`] as const];
  });
  return { entries: [...new Map(ours).values()].join("\n"), body: lines.slice(end + 1).join("\n") };
}

/** A Markdown agent definition, or the error that names its file and field. */
export function readAgentDefinition(path: string): { name: string; type: AgentType | Error } {
  let name = basename(path).slice(0, -".md".length);
  try {
    // The text goes to a model, so a link in a repository must not be able to name a key file.
    if (!/\.md$/i.test(realpathSync(path))) throw new Error("it is a symlink to a file that is not Markdown");
    const text = readText(path, { maxBytes: MIB });
    if (!text?.trim()) throw new Error("it is empty");
    const { entries, body } = splitFrontmatter(text);
    const { frontmatter } = parseFrontmatter(`---\n${entries}\n---`);
    name = String(frontmatter.name ?? name).trim();
    const { model, thinking, max_turns, tools, disallowed_tools } = frontmatterFormat.parse(
      Object.fromEntries(Object.entries(frontmatter).filter(([, value]) => value !== null)),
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
