import { type AnyNode, type Expression, type Program, parse } from "acorn";
import { simple } from "acorn-walk";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { MIB, readText } from "../common/files.ts";
import { sha256 } from "../common/hash.ts";
import { literalValue, NotLiteral } from "./literal.ts";
import { type Meta, metaFormat, normalizeMeta } from "./meta.ts";
import { type SourceText, sourceError } from "./source-error.ts";
import { watchStrays } from "./strays.ts";

const MAX_SOURCE_BYTES = MIB;
const META_EXAMPLE = 'export const meta = { name: "my-workflow", description: "What it does" }';

/** A source that has passed every static check. */
export interface Script extends SourceText {
  /** The exact text that is approved and stored. */
  source: string;
  hash: string;
  meta: Meta;
  tree: Program;
  /** The text as a function's body, with every line where it was. */
  body: string;
  /** What the user should know about the file that it came from. */
  warnings?: string[];
}

const refusal = (file: SourceText, offset: number, message: string) =>
  sourceError(file, offset, "invalid_script", message);

/** acorn stops at these in TypeScript: an annotation, a cast, a non-null mark, or a declaration of its own. */
function looksLikeTypeScript(text: string, offset: number): boolean {
  const line = text.slice(text.lastIndexOf("\n", offset - 1) + 1, offset + 80);
  return (
    /^(\??:\s*[\w{[(]|as\s|satisfies\s|![.;)]|<\w+>\()/.test(text.slice(offset, offset + 40)) ||
    /^\s*(export\s+|import\s+)?(interface|type|enum|declare)\s+[\w{]/.test(line)
  );
}

function parseTree(file: SourceText): Program {
  try {
    // eslint-scope reads the ranges.
    return parse(file.text, {
      ecmaVersion: 2025,
      sourceType: "module",
      allowReturnOutsideFunction: true,
      ranges: true,
    });
  } catch (error) {
    const offset = (error as { pos?: number }).pos ?? 0;
    const cause = messageOf(error).replace(/ \(\d+:\d+\)$/, "");
    const fix = looksLikeTypeScript(file.text, offset)
      ? "This looks like TypeScript. A workflow is plain JavaScript: remove the types."
      : "Correct the syntax here.";
    throw refusal(file, offset, `${cause}. ${fix}`);
  }
}

function refuseModuleSyntax(file: SourceText, tree: Program, metaStatement: AnyNode | undefined): void {
  const refuseImport = (node: AnyNode) => {
    throw refusal(
      file,
      node.start,
      "A workflow cannot import. Copy the helper into this file, call another script with workflow(), " +
        "or ask an agent to read the file.",
    );
  };
  const refuseExport = (node: AnyNode) => {
    if (node === metaStatement) return;
    const fix = metaStatement ? 'Remove "export" here.' : `Begin with: ${META_EXAMPLE}`;
    throw refusal(file, node.start, `A workflow exports only meta, as a const of its own. ${fix}`);
  };
  simple(tree, {
    ImportDeclaration: refuseImport,
    ImportExpression: refuseImport,
    MetaProperty: (node) => node.meta.name === "import" && refuseImport(node),
    ExportNamedDeclaration: refuseExport,
    ExportAllDeclaration: refuseImport,
    ExportDefaultDeclaration: (node) => {
      throw refusal(
        file,
        node.start,
        'A workflow has no "export default". Write its steps at the top level, after meta: ' +
          "agent(), phase() and args are globals, and await and return work there.",
      );
    },
  });
}

function metaExpressionOf(statement: AnyNode): Expression | undefined {
  if (statement.type !== "ExportNamedDeclaration" || statement.declaration?.type !== "VariableDeclaration") return;
  const { kind, declarations } = statement.declaration;
  const [{ id, init } = {}, ...others] = declarations;
  const isMeta = kind === "const" && others.length === 0 && id?.type === "Identifier" && id.name === "meta";
  return (isMeta && init) || undefined;
}

function readMeta(file: SourceText, expression: Expression): Meta {
  let value: unknown;
  try {
    value = literalValue(expression);
  } catch (error) {
    if (!(error instanceof NotLiteral)) throw error;
    const fix = "Write the value itself: no variables, calls, spreads or interpolation.";
    throw refusal(file, error.node.start, `meta is read without being run, so it must be a literal. ${fix}`);
  }
  const problems = metaFormat.problems(value, "meta");
  if (problems.length > 0) throw refusal(file, expression.start, problems.join(" "));
  return normalizeMeta(value as Parameters<typeof normalizeMeta>[0]);
}

/** Throws an `invalid_script` error that says where the fault is and how to fix it. */
export function parseScript(source: string, path: string): Script {
  if (Buffer.byteLength(source) > MAX_SOURCE_BYTES) {
    throw new WorkflowError("invalid_script", `${path} is larger than 1 MiB. Pass bulky data in args instead.`);
  }
  const file = { path, text: source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n") };
  try {
    return { source, hash: sha256(source), ...checked(file) };
  } catch (error) {
    // acorn builds chains such as a.b.c… in a loop, deeper than any walk over them can go.
    if (error instanceof RangeError) throw refusal(file, 0, "An expression is nested too deeply. Split it up.");
    throw error;
  }
}

function checked(file: SourceText): Omit<Script, "source" | "hash"> {
  const tree = parseTree(file);
  const statement = tree.body.find(metaExpressionOf);
  refuseModuleSyntax(file, tree, statement);

  const first = tree.body.find((node) => !("directive" in node) && node.type !== "EmptyStatement");
  const expression = first && metaExpressionOf(first);
  if (!first || !expression) {
    const fix = statement ? "Move meta above this line." : `Begin with: ${META_EXAMPLE}`;
    throw refusal(file, first?.start ?? 0, `The first statement must be "export const meta". ${fix}`);
  }
  const unexported = `${file.text.slice(0, first.start)}      ${file.text.slice(first.start + "export".length)}`;
  const body = watchStrays(unexported.replace(/^#!/, "//"), tree);
  return { ...file, meta: readMeta(file, expression), tree, body };
}

export function readScript(path: string): Script {
  const source = readText(path, { maxBytes: MAX_SOURCE_BYTES, keepBom: true });
  if (source === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  return parseScript(source, path);
}
