import { realpathSync } from "node:fs";
import { basename } from "node:path";
import { parseFrontmatter } from "@earendil-works/pi-coding-agent";
import { Type } from "typebox";
import { formatRule, parseRule, splitRules } from "../../policy/tool-rules.ts";
import { fromAnyName } from "../../policy/tools.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { MIB, readText } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { THINKING_LEVELS, type Thinking } from "./executor.ts";

export interface AgentType {
  name: string;
  instructions: string;
  path?: string;
  isReadOnly?: boolean | undefined;
  isIsolated?: boolean | undefined;
  isDisabled?: boolean | undefined;
  /** It gets an extension's tool only by that tool's exact name. */
  limitsExtensions?: boolean | undefined;
  /** Patterns of the tools that its hooks would guard. */
  hookedTools?: string[] | undefined;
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
      max_turns: Type.Integer({ minimum: 0 }),
      tools: ToolList,
      disallowed_tools: ToolList,
      hooks: ToolList,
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
  ["permissionmode", "permission_mode"],
  ["isolation", "isolation"],
  ["enabled", "enabled"],
  ["isolated", "isolated"],
  ["extensions", "extensions"],
  ["excludeextensions", "exclude_extensions"],
  ["hooks", "hooks"],
]);

const isNo = (value: unknown) => /^(false|no|off|none)$/.test(String(value));

/** pi-subagents' keys. They name extensions, where we know only tools. */
const limitsExtensions = ({ isolated, extensions = "true", exclude_extensions }: Record<string, unknown>) =>
  extensions !== "true" || [isolated, exclude_extensions].some((value) => value !== undefined && !isNo(value));

/** Rules with commas, or a list in either of YAML's forms, however it is quoted and indented. A map is none. */
function toolRulesIn(text: string): string[] | undefined {
  const entries = splitRules(text);
  if (entries.some((entry) => entry.endsWith(":"))) return undefined;
  const rules = entries.map(parseRule).map(({ tool, specifier }) => ({
    tool: tool.includes("__") ? tool : fromAnyName(tool),
    specifier,
  }));
  return [...new Set(rules.filter(({ tool }) => tool !== "none").map(formatRule))];
}

/** What a PreToolUse hook could refuse. A matcher is a regular expression: one that is more than names may match anything. */
function hookedToolsIn(text: string): string[] | undefined {
  if (!text.includes("PreToolUse")) return undefined;
  try {
    type Hooks = { hooks: { PreToolUse: { matcher?: string }[] } };
    const { PreToolUse } = parseFrontmatter<Hooks>(`---\nhooks:${text}\n---`).frontmatter.hooks;
    const names = PreToolUse.flatMap(({ matcher = "" }) => matcher.replaceAll(".*", "*").split(/[|,]/));
    return names.map((name) => (/^[\w*-]+$/.test(name.trim()) ? name.trim() : "*"));
  } catch {
    return ["*"];
  }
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
  if (key === "hooks") return hookedToolsIn(text);
  const scalar = scalarIn(text);
  // An empty key says nothing, but `tools: ""` and `tools: []` say that there are none.
  if (scalar === undefined) return key.endsWith("tools") && /^\s*["']/.test(text) ? [] : undefined;
  if (key.endsWith("tools")) return toolRulesIn(text) ?? scalar;
  if (key === "max_turns") return /^\d+$/.test(scalar) ? Number(scalar) : scalar;
  return key === "name" || key === "model" ? scalar : scalar.toLowerCase();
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
  const fields = Object.fromEntries(ours);
  // A file that is shared between runtimes may have both spellings, and each is a restriction.
  const denials = ours.filter(([key, value]) => key === "disallowed_tools" && value).map(([, value]) => value);
  if (denials.length > 0) fields.disallowed_tools = denials.find((value) => !Array.isArray(value)) ?? denials.flat();
  return { fields, body: lines.slice(end + 1).join("\n") };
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
    const { model, thinking, max_turns, tools, disallowed_tools, hooks } = frontmatterFormat.parse(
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
      maxTurns: max_turns || undefined,
      tools: tools,
      disallowedTools: disallowed_tools,
      hookedTools: hooks,
      isReadOnly: fields.permission_mode === "plan" || undefined,
      isIsolated: fields.isolation === "worktree" || undefined,
      isDisabled: isNo(fields.enabled) || undefined,
      limitsExtensions: limitsExtensions(fields) || undefined,
    };
    return { name, type };
  } catch (error) {
    return {
      name,
      type:
        error instanceof WorkflowError && error.kind === "invalid_file"
          ? error
          : new Error(`${path}: ${messageOf(error)}`),
    };
  }
}
