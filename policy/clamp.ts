// Holds an agent's commands to rules such as Bash(git diff:*). What cannot be read for certain matches no rule.
import { basename } from "node:path";
import type { Command, Statement } from "unbash";
import { WorkflowError } from "../runtime/common/errors.ts";
import { clip } from "../runtime/common/text.ts";
import { faultIn, quoteForShell, statementsOf } from "./shell-rule.ts";
import { matchesPieces } from "./wildcard.ts";

/** What stands in the parentheses of each rule. A command must match one rule of every clamp. */
export type Clamp = string[];

/** Parts words, and is in none: "a b" as one word must not pass for two. */
const GAP = "\0";
const RULE_TOKENS = /\s+|'[^']*'|"(?:[^"\\$`]|\\.)*"|\\.|./gs;

/** Programs that run their arguments. A rule that says no more than their name would allow every command. */
const WRAPPERS = new Set(
  "builtin command env eval exec flock ionice nice nohup setsid stdbuf sudo time timeout watch xargs".split(" "),
);
const FIND_ACTIONS = /^-(exec|execdir|ok|okdir|delete|fls|fprint[0f]?)$/;
const HARMLESS_REDIRECT = /^(2>&1|1?>&2|[12&]?>[ \t]*\/dev\/null)$/;

/** A rule's text between its wildcards. Undefined if it is more than one command's words. */
function piecesOf(rule: string): string[] | undefined {
  const pieces = [""];
  for (const token of rule.replace(/\s?:\*$/, " *").match(RULE_TOKENS) ?? []) {
    if (/^[;&|<>()$`'"\\]$|^\s*\n/.test(token)) return undefined;
    if (token === "*") pieces.push("");
    else pieces[pieces.length - 1] += literalOf(token);
  }
  return pieces;
}

function literalOf(token: string): string {
  if (/^\s/.test(token)) return GAP;
  if (token.startsWith("'")) return token.slice(1, -1);
  if (token.startsWith('"')) return token.slice(1, -1).replace(/\\(["\\$`])/g, "$1");
  return token.startsWith("\\") ? token.slice(1) : token;
}

function matchesRule(rule: string, argv: readonly string[]): boolean {
  const pieces = piecesOf(rule);
  if (!pieces) return false;
  const text = argv.join(GAP);
  if (pieces.length === 1) return text === pieces[0];
  const program = basename(argv[0] ?? "");
  const spelledOut = pieces[0]?.split(GAP).slice(0, -1) ?? [];
  if (WRAPPERS.has(program) && spelledOut.length < 2) return false;
  if (program === "find" && argv.slice(spelledOut.length).some((word) => FIND_ACTIONS.test(word))) return false;
  // "ls *" matches a bare "ls" too.
  const isOpenEnded = pieces.at(-1) === "" && pieces.at(-2)?.endsWith(GAP);
  return matchesPieces(pieces, isOpenEnded ? text + GAP : text);
}

export const describeClamps = (clamps: readonly Clamp[]): string =>
  clamps
    .map((rules) => `Each command must match one of: ${rules.map((rule) => `Bash(${rule})`).join(", ") || "none"}.`)
    .join(" ");

const refusal = (why: string, clamps: readonly Clamp[]) =>
  new WorkflowError("policy_denied", `The command is refused: ${why}. ${describeClamps(clamps)}`);

/** Throws `policy_denied` with the rules. */
export function checkClamps(argv: readonly string[], clamps: readonly Clamp[]): void {
  if (clamps.every((rules) => rules.some((rule) => matchesRule(rule, argv)))) return;
  throw refusal(`no rule allows "${clip(argv.join(" "), 200)}"`, clamps);
}

/**
 * The line to give a shell, which is written anew from the words that were checked: the shell cannot read it otherwise
 * than the parser did. Throws `policy_denied`.
 */
export function clampedLine(typed: string, clamps: readonly Clamp[]): string {
  const line = typed.trim();
  // A line that a rule spells out whole is its author's, whatever is in it.
  const open = clamps.filter((rules) => !rules.some((rule) => rule === line && !rule.endsWith("*")));
  if (open.length === 0) return line;
  const refuse = (why: string) => refusal(why, clamps);

  function plainCommand({ name, prefix, suffix }: Command): string {
    if (!name || prefix.length > 0) throw refuse("something stands before the program");
    const words = [name, ...suffix.filter((part) => part.type === "Word")];
    const others = suffix.filter(({ type }) => type !== "Word").map(({ pos, end }) => line.slice(pos, end));
    if (!others.every((text) => HARMLESS_REDIRECT.test(text))) throw refuse("it has a redirect or an assignment");
    const fault = words.map(faultIn).find(Boolean);
    if (fault) throw refuse(fault);
    const argv = words.map(({ value }) => value);
    checkClamps(argv, open);
    const quoted = [...argv.map(quoteForShell), ...others].join(" ");
    // exec passes over the built-ins, some of which evaluate their arguments: printf -v 'a[$(x)]'.
    return name.value === "cd" ? quoted : `(exec ${quoted})`;
  }

  function rewritten(node: Statement["command"]): string {
    if (node.type === "Command") return plainCommand(node);
    if (node.type !== "AndOr" && (node.type !== "Pipeline" || node.prefixes.length > 0))
      throw refuse("only plain commands can be checked, joined by |, &&, || or ;");
    return node.commands.map((part, index) => `${rewritten(part)} ${node.operators[index] ?? ""}`).join(" ");
  }

  const statements = statementsOf(line);
  if (typeof statements === "string") throw refuse(statements);
  if (statements.some(({ background }) => background)) throw refuse("it runs in the background");
  return statements.map(({ command }) => rewritten(command)).join("\n");
}
