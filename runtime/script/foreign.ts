// Reading a script that was written for another runtime: where it is in a file, and what in it cannot run here.
import { type AnyNode, type Program, parse } from "acorn";
import { fullAncestor } from "acorn-walk";
import { WorkflowError } from "../common/errors.ts";
import { FIXES, MISSING_GLOBALS } from "./globals.ts";
import { parseScript } from "./parse.ts";

export interface Obstacle {
  line: number;
  what: string;
  fix: string;
}

export interface ForeignScript {
  /** Exactly as it stands in the file, without the fence. */
  source: string;
  /** The source, moved down so that its lines have the numbers that they have in the file. */
  inPlace: string;
  tree: Program;
  obstacles: Obstacle[];
}

interface Fence {
  /** How many lines of the file stand before its code. */
  offset: number;
  lines: string[];
}

const META = /^\s*export\s+const\s+meta\b/m;

/** CommonMark's fenced blocks, with their line endings and tabs as they are. */
function fencesIn(text: string): Fence[] {
  const fences: Fence[] = [];
  let open: { closing: RegExp; indent: RegExp } | undefined;
  for (const [index, line] of text
    .replace(/^\uFEFF/, "")
    .split(/(?<=\n|\r(?!\n))/)
    .entries()) {
    if (open?.closing.test(line)) open = undefined;
    else if (open) fences.at(-1)?.lines.push(line.replace(open.indent, ""));
    else {
      const [, { length } = "", marks] = /^( *)(`{3,}(?=[^`]*$)|~{3,})/.exec(line) ?? [];
      if (!marks) continue;
      open = { closing: new RegExp(`^ {0,${length + 3}}${marks}+\\s*$`), indent: new RegExp(`^ {0,${length}}`) };
      fences.push({ offset: index + 1, lines: [] });
    }
  }
  return fences;
}

function treeOf(source: string): Program | undefined {
  try {
    const options = {
      ecmaVersion: 2025,
      sourceType: "module",
      allowReturnOutsideFunction: true,
      locations: true,
    } as const;
    return parse(source.replace(/^\uFEFF/, ""), options);
  } catch {
    return undefined;
  }
}

const startsLikeScript = (tree: Program | undefined) =>
  tree?.body.some(({ type }) => type === "ExportNamedDeclaration");

/** A fence can parse as a row of templates, and a script's comment can hold a fence. So the tree decides. */
function locate(text: string, path: string): Fence {
  const whole = { offset: 0, lines: [text] };
  if (startsLikeScript(treeOf(text))) return whole;
  const [first = whole, ...others] = fencesIn(text).filter(({ lines }) => META.test(lines.join("")));
  if (others.length === 0) return first;
  const lines = [first, ...others].map(({ offset }) => offset).join(", ");
  throw new WorkflowError(
    "invalid_file",
    `${path} holds several workflows, in the fences at lines ${lines}. Give each a file.`,
  );
}

/** What is wrong with a node, and the global that it takes for that. */
function faultOf(node: AnyNode): { what: string; fix: string; global?: string } | undefined {
  switch (node.type) {
    case "ImportDeclaration":
    case "ExportAllDeclaration":
      return { what: `import of ${JSON.stringify(node.source.value)}`, fix: FIXES.import };
    case "ImportExpression":
      return { what: "import()", fix: FIXES.import };
    case "MetaProperty":
      return node.meta.name === "import" ? { what: "import.meta", fix: FIXES.host } : undefined;
    case "ExportDefaultDeclaration":
      return { what: "export default", fix: FIXES.export };
    case "ExportNamedDeclaration": {
      const id = node.declaration?.type === "VariableDeclaration" && node.declaration.declarations[0]?.id;
      return id && id.type === "Identifier" && id.name === "meta" ? undefined : { what: "export", fix: FIXES.export };
    }
    case "Identifier": {
      const fix = MISSING_GLOBALS.get(node.name);
      return fix ? { what: node.name, fix, global: node.name } : undefined;
    }
    case "MemberExpression": {
      const [global, key] = [node.object, node.property].map((part) => (part.type === "Identifier" ? part.name : ""));
      const what = `${global}.${key}()`;
      return /^(Date\.now|Math\.random)\(/.test(what) ? { what, fix: FIXES.chance, global } : undefined;
    }
    case "CallExpression":
    case "NewExpression": {
      const isNew = node.type === "NewExpression";
      const readsClock =
        node.callee.type === "Identifier" && node.callee.name === "Date" && !(isNew && node.arguments[0]);
      return readsClock ? { what: isNew ? "new Date()" : "Date()", fix: FIXES.chance, global: "Date" } : undefined;
    }
  }
  return undefined;
}

/** A global is no obstacle in a function that has a variable of that name, or that tests for it with typeof. */
function obstaclesIn(tree: Program): Obstacle[] {
  const excused = new Map<string, Set<AnyNode>>();
  const suspects: (Obstacle & { global?: string; scopes: AnyNode[] })[] = [];
  const scopesIn = (nodes: AnyNode[]) => nodes.filter(({ type }) => /Function|Program/.test(type));
  const excuse = (name: string, outer: AnyNode[]) =>
    excused.set(name, (excused.get(name) ?? new Set()).add(scopesIn(outer).at(-1) ?? tree));
  fullAncestor(tree, (node, _state, ancestors, role) => {
    const parent = ancestors.at(-2);
    const isTested = parent?.type === "UnaryExpression" && parent.operator === "typeof";
    if ("local" in node && node.local.type === "Identifier") excuse(node.local.name, []);
    if (node.type === "Identifier" && (role === "VariablePattern" || isTested)) {
      const namesFunction = parent?.type === "FunctionDeclaration" && parent.id === node;
      excuse(node.name, namesFunction ? ancestors.slice(0, -2) : ancestors);
      return;
    }
    const fault = faultOf(node);
    if (fault) suspects.push({ ...fault, line: node.loc?.start.line ?? 1, scopes: scopesIn(ancestors) });
  });
  return suspects
    .filter(({ global = "", scopes }) => !scopes.some((scope) => excused.get(global)?.has(scope)))
    .map(({ line, what, fix }) => ({ line, what, fix }))
    .sort((a, b) => a.line - b.line);
}

/** The script in a file's text, bare or in a Markdown fence. Throws if it is not even JavaScript. */
export function readForeign(text: string, path: string): ForeignScript {
  const { offset, lines } = locate(text, path);
  const source = lines.join("");
  if (offset === 0 && /\.(md|markdown)$/i.test(path) && !treeOf(source)?.body.length) {
    throw new WorkflowError("invalid_file", `${path} has no fenced code block with "export const meta" in it.`);
  }
  const inPlace = offset === 0 ? source : "\n".repeat(offset) + source.replace(/^#!/, "//");
  // Where there is no tree, parseScript throws the syntax error with its place and its fix.
  const tree = treeOf(inPlace) ?? parseScript(inPlace, path).tree;
  return { source, inPlace, tree, obstacles: obstaclesIn(tree) };
}
