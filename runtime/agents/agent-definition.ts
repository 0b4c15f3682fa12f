import { realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { basename } from "node:path";
import { Type } from "typebox";
import { formatRule, matchesTool, parseRule, splitRules } from "../../policy/tool-rules.ts";
import { fromAnyName } from "../../policy/tools.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { MIB, readText } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { slipFor } from "../common/text.ts";
import { THINKING_LEVELS, type Thinking } from "./executor.ts";

// Loaded on first use, as most runs name no agent type.
const require = createRequire(import.meta.url);
const parseYaml = (text: string): unknown =>
  (require("yaml") as typeof import("yaml")).parse(text, { logLevel: "error" });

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
  skills?: string[] | undefined;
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
      skills: Type.Array(Type.String()),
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
  ["allowedtools", "tools"],
  ...["disallowed", "denied", "deny", "exclude", "excluded", "blocked", "forbidden"].map(
    (word) => [`${word}tools`, "disallowed_tools"] as const,
  ),
  ["readonly", "read_only"],
  ["permissionmode", "permission_mode"],
  ["isolation", "isolation"],
  ["enabled", "enabled"],
  ["isolated", "isolated"],
  ["extensions", "extensions"],
  ["excludeextensions", "exclude_extensions"],
  ["hooks", "hooks"],
  ["skills", "skills"],
]);

const RESTRICTIONS = ["tools", "allowed-tools", "disallowedTools", "permissionMode", "maxTurns"];

const keyOf = (spelling: string) => KEYS.get(spelling.toLowerCase().replace(/[-_]/g, ""));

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
    const { PreToolUse } = (parseYaml(`hooks:${text}`) as Hooks).hooks;
    const names = PreToolUse.flatMap(({ matcher = "" }) => matcher.replaceAll(".*", "*").split(/[|,]/));
    return names.map((name) => (/^[\w*-]+$/.test(name.trim()) ? name.trim() : "*"));
  } catch {
    return ["*"];
  }
}

/** As YAML reads it, or else as it stands: `name: Reviewer: strict` is no YAML, and still a name. */
function scalarIn(text: string): string | undefined {
  try {
    const { value } = parseYaml(`value: ${text}`) as { value: unknown };
    return typeof value === "object" && value ? text.trim() : String(value ?? "").trim() || undefined;
  } catch {
    return text.trim();
  }
}

function fieldOf(key: string, text: string): unknown {
  if (key === "hooks") return hookedToolsIn(text);
  // To pi-subagents, true and false say whether the agent is told of all the user's skills.
  if (key === "skills") return splitRules(text).filter((name) => !/^(true|false|none|null)$/i.test(name));
  const scalar = scalarIn(text);
  // An empty key says nothing, but `tools: ""` and `tools: []` say that there are none.
  if (scalar === undefined) return key.endsWith("tools") && /^\s*["']/.test(text) ? [] : undefined;
  if (key.endsWith("tools")) return toolRulesIn(text) ?? scalar;
  if (key === "max_turns") return /^\d+$/.test(scalar) ? Number(scalar) : scalar;
  return key === "name" || key === "model" ? scalar : scalar.toLowerCase();
}

/** The rules that two lists both allow. */
function commonRules(first: string[], second: string[]): string[] {
  const common = first.map(parseRule).flatMap((one) =>
    second.map(parseRule).flatMap((other) => {
      const tool = matchesTool(one.tool, other.tool) ? other.tool : matchesTool(other.tool, one.tool) && one.tool;
      if (!tool || (one.specifier && other.specifier && one.specifier !== other.specifier)) return [];
      return formatRule({ tool, specifier: one.specifier ?? other.specifier });
    }),
  );
  return [...new Set(common)];
}

/** A licence, a linter's directive or the file's own name, as generators put them first. */
const LEADING_COMMENTS = /^(?:\s|<!--(?:(?!-->)[\s\S])*-->|(?:#|\/\/).*\n)*/;

/** Throws if the text has no front matter, but a restriction that was meant to be in one. An example in a fence is none. */
function refuseStrayRestriction(text: string): void {
  const prose = text.trimStart().replace(/(?<=\n)```.*?\n```/gs, "");
  const keys = /^(---|\+\+\+)\s*$/m.test(prose) ? prose.match(/^[a-z][\w-]*(?= *[:=])/gm) : undefined;
  const stray = keys?.find((key) => /(tools|_mode|read_only)$/.test(keyOf(key) ?? ""));
  if (stray)
    throw new Error(`"${stray}" would not hold, as the file does not start with "---". Move its front matter first`);
}

/** Throws for a key that we do not read, if to pass it over may leave the agent freer than its author meant. */
function refuseUnreadRestriction(spelling: string, value: string): void {
  // A description that is no YAML may have a line such as "Tool: Read".
  const meant = /^[a-z]/.test(spelling) && slipFor(spelling, RESTRICTIONS);
  if (meant) throw new Error(`there is no key "${spelling}". Did you mean "${meant}"?`);
  if (/^permissions?$/i.test(spelling) && /\b(deny|ask)\b/.test(value))
    throw new Error(`"${spelling}" cannot be enforced. Say it with "tools" or "disallowedTools"`);
}

/** Each of our keys is read by itself: real frontmatter, and its description above all, is often not valid YAML. */
function fieldsIn(head: string[]): Record<string, unknown> {
  const indent = head.find((line) => /^\s*[^\s#]/.test(line))?.search(/\S/) ?? 0;
  const fields: Record<string, unknown> = {};
  for (const entry of head.join("\n").split(new RegExp(`\\n[ \\t]{0,${indent}}(?=[^\\s\\-\\]#])`))) {
    const [, spelling = "", text = ""] = /^(?:#.*\n\s*)*["']?([\w-]+)["']?\s*:([\s\S]*)$/.exec(entry.trim()) ?? [];
    const key = keyOf(spelling);
    if (!key) {
      refuseUnreadRestriction(spelling, text);
      continue;
    }
    const [earlier, value] = [fields[key], fieldOf(key, text)];
    // A file that is shared between runtimes may have two spellings of a list, and each is a restriction.
    if (!key.endsWith("tools") || earlier === undefined) fields[key] = value;
    else if (!Array.isArray(earlier) || !Array.isArray(value))
      fields[key] = typeof value === "string" ? value : earlier;
    else fields[key] = key === "tools" ? commonRules(earlier, value) : [...earlier, ...value];
  }
  return fields;
}

function splitFrontmatter(written: string): { fields: Record<string, unknown>; body: string } {
  const text = written.trimStart().replace(/\r\n?/g, "\n");
  const lines = text.replace(LEADING_COMMENTS, "").split("\n");
  const end = lines.findIndex((line, index) => index > 0 && line.trimEnd() === "---");
  // Below a heading, "---" may as well be a rule across the page.
  const hasKeys = lines.slice(1, end).some((line) => keyOf(/^\s*([\w-]+)\s*:/.exec(line)?.[1] ?? ""));
  if (lines[0]?.trim() !== "---" || !(text.startsWith("---") || hasKeys)) {
    refuseStrayRestriction(text);
    return { fields: {}, body: text };
  }
  if (end < 0) throw new Error('its frontmatter has no closing "---"');
  return { fields: fieldsIn(lines.slice(1, end)), body: lines.slice(end + 1).join("\n") };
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
    const { model, thinking, max_turns, tools, disallowed_tools, hooks, skills } = frontmatterFormat.parse(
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
      skills,
      isReadOnly: fields.permission_mode === "plan" || !isNo(fields.read_only ?? "no") || undefined,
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
          : new Error(`${path}: ${messageOf(error)}`, { cause: error }),
    };
  }
}
