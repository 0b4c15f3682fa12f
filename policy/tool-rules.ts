// The entries of a list of tools, in Claude Code's permission syntax: Read, mcp__notes__*, Bash(git diff:*).
import { WorkflowError } from "../runtime/common/errors.ts";
import { clip } from "../runtime/common/text.ts";
import { fromAnyName, fromClaudeName, isMcpTool } from "./tools.ts";
import { isCovered } from "./wildcard.ts";

export interface ToolRule {
  /** Our name for the tool, or a pattern. */
  tool: string;
  /** What stands in the parentheses. Without it the rule is about every use of the tool. */
  specifier?: string | undefined;
}

const malformed = (text: string) =>
  new WorkflowError(
    "invalid_call",
    `${JSON.stringify(clip(text, 200))} is no tool rule. Write a name such as Read, a pattern such as mcp__notes__*, ` +
      "or a rule such as Bash(git diff:*).",
  );

export function parseRule(text: string): ToolRule {
  const [, name, inside = ""] = /^([^\s(),]+)\s*(?:\((.*)\))?$/s.exec(text.trim()) ?? [];
  if (!name) throw malformed(text);
  const specifier = inside.trim();
  return {
    tool: name.toLowerCase() === "all" ? "*" : fromClaudeName(name),
    specifier: specifier === "" || specifier === "*" ? undefined : specifier,
  };
}

export const formatRule = ({ tool, specifier }: ToolRule): string => (specifier ? `${tool}(${specifier})` : tool);

/** The entries of a list as it is typed, or written in YAML: commas, spaces, quotes and brackets part them. */
export function splitRules(text: string): string[] {
  const entries = [""];
  let depth = 0;
  let isComment = false;
  let previous = " ";
  for (const character of text) {
    isComment = isComment ? character !== "\n" : depth === 0 && character === "#" && /\s/.test(previous);
    previous = character;
    if (isComment) continue;
    if (depth === 0 && /[\s,[\]"']/.test(character)) {
      if (entries.at(-1)) entries.push("");
      continue;
    }
    // "Bash (ls)" is one rule. Taken as two, it would allow every command.
    if (character === "(" && entries.at(-1) === "" && entries.length > 1) entries.pop();
    depth += Number(character === "(") - Number(character === ")");
    if (depth < 0) throw malformed(text.trim());
    entries[entries.length - 1] += character;
  }
  if (depth > 0) throw malformed(text.trim());
  return entries.filter((entry) => /[\w*]/.test(entry));
}

const namesServer = (tool: string) => isMcpTool(tool) && !tool.slice("mcp__".length).includes("__");

export const isPattern = (tool: string): boolean => tool.includes("*") || namesServer(tool);

/** pi writes "_" for the "-" in a server's name, where Claude Code keeps it. */
const folded = (name: string) => name.toLowerCase().replace(/[^\w*]/g, "_");

/** In any letter case. A server's name alone stands for all its tools. */
export function matchesTool(pattern: string, tool: string): boolean {
  const plain = folded(fromAnyName(pattern));
  return isCovered(folded(tool), namesServer(plain) ? [plain, `${plain}__*`] : [plain]);
}

/** Tools that Claude Code lacks, so that its authors cannot name them, each with those whose work it can do. */
const STAND_INS = new Map([
  ["apply_patch", ["edit", "write"]],
  ["git", ["read"]],
  ...["brave", "exa", "kagi", "tavily"].map((engine): [string, string[]] => [`${engine}_search`, ["web_search"]]),
]);

/** Whether a restriction on `pattern` has to hold for the tool. */
export const restricts = (pattern: string, tool: string): boolean =>
  [tool, ...(STAND_INS.get(tool) ?? [])].some((name) => matchesTool(pattern, name));

/** The rules that allow only some uses of a tool. Beside the tool's bare name they limit nothing. */
export const partialRules = (rules: readonly ToolRule[]): ToolRule[] =>
  rules.filter(({ tool, specifier }) => specifier && !rules.some((other) => other.tool === tool && !other.specifier));
