// The calls that no model answers, from what the script wrote to exactly what will be done.
import { relative, resolve, sep } from "node:path";
import { Type } from "typebox";
import type { Grant } from "../../../policy/grant.ts";
import { isInside } from "../../../policy/paths.ts";
import { checkProgram } from "../../../policy/shell-rule.ts";
import { WorkflowError } from "../../common/errors.ts";
import { AnyJsonSchema, Format, type JsonSchema, Options, PositiveInteger } from "../../common/format.ts";
import { hashJson } from "../../common/hash.ts";
import { clip, count } from "../../common/text.ts";
import { type Claim, ClaimSchema, REPORT_OPTIONS, type ReportOptions } from "../../findings/finding.ts";
import type { MessageOf } from "../../sandbox/protocol.ts";
import { choicesOf, problemsOf } from "../../script/answer.ts";
import { checkSchema, folderOf } from "./call-spec.ts";

const DEFAULT_COMMAND_MS = 600_000;
const MAX_COMMAND_MS = 24 * 3_600_000;
/** A sandboxed command is one argument to a shell, quotes and all, and Linux allows that 128 KiB. */
const MAX_COMMAND_LENGTH = 100_000;
const MAX_QUESTION_LENGTH = 100_000;

export type PlainSpec =
  | { kind: "files"; patterns: string[]; changedSince: string | undefined }
  | { kind: "report"; claims: Claim[]; options: ReportOptions }
  | { kind: "read"; path: string; nullIfNotText?: true }
  | { kind: "table"; path: string; batchSize?: number; ids?: string[] }
  | { kind: "exec"; argv: string[]; cwd: string; timeoutMs: number; discardChanges: true | undefined; grant: Grant }
  | {
      kind: "askUser";
      question: string;
      schema: JsonSchema | undefined;
      fallback: { value: unknown } | undefined;
      timeoutMs: number | undefined;
    };
export type SpecOf<Kind> = Extract<PlainSpec, { kind: Kind }>;

type Asked = Pick<MessageOf<"plain">, "kind" | "subject" | "options">;

const Shown = { label: Type.Unknown(), phase: Type.Unknown() };
const Path = Type.String({ minLength: 1, maxLength: 4096, pattern: "^[^\\u0000]*$" });
const Word = Type.String({ pattern: "^[^\\u0000]*$" });

const FORMATS = {
  files: new Format(
    Type.Object({
      patterns: Type.Array(Path, { maxItems: 10_000 }),
      options: Options({ ...Shown, changedSince: Type.String({ maxLength: 1000 }) }),
    }),
  ),
  read: new Format(Type.Object({ path: Path, options: Options({ ...Shown, nullIfNotText: Type.Boolean() }) })),
  table: new Format(
    Type.Object({
      path: Path,
      options: Options({ ...Shown, batchSize: PositiveInteger(), ids: Type.Array(Type.String({ maxLength: 100 })) }),
    }),
  ),
  report: new Format(
    Type.Object({ findings: Type.Array(ClaimSchema), options: Options({ ...Shown, ...REPORT_OPTIONS }) }),
  ),
  exec: new Format(
    Type.Object({
      argv: Type.Array(Word, { minItems: 1 }),
      options: Options({
        ...Shown,
        cwd: Type.String(),
        timeoutMs: PositiveInteger(MAX_COMMAND_MS),
        discardChanges: Type.Boolean(),
      }),
    }),
  ),
  askUser: new Format(
    Type.Object({
      question: Type.String({ maxLength: MAX_QUESTION_LENGTH }),
      options: Options({ ...Shown, schema: AnyJsonSchema, default: Type.Unknown(), timeoutMs: PositiveInteger() }),
    }),
  ),
};

const invalid = (message: string) => new WorkflowError("invalid_call", message);

/** Only as written: where its symlinks lead is judged among the files that the call sees. */
function withinProject(path: string, project: string): string {
  const absolute = resolve(project, path);
  if (!isInside(project, absolute) || /^~(\/|$)/.test(path))
    throw new WorkflowError("policy_denied", `${path} is outside the project. A script reads only inside ${project}.`);
  return relative(project, absolute).replaceAll(sep, "/") || ".";
}

function filesSpec({ subject, options: given }: Asked, project: string): PlainSpec {
  const asked = { patterns: typeof subject === "string" ? [subject] : subject, options: given };
  const { patterns, options } = FORMATS.files.parse(asked, "invalid_call", "agent.files()");
  return {
    kind: "files",
    patterns: patterns.map((pattern) =>
      pattern.startsWith("!") ? `!${withinProject(pattern.slice(1), project)}` : withinProject(pattern, project),
    ),
    changedSince: options.changedSince?.trim(),
  };
}

function tableSpec({ subject, options: given }: Asked, project: string): PlainSpec {
  const { path, options } = FORMATS.table.parse({ path: subject, options: given }, "invalid_call", "agent.table()");
  const { batchSize, ids } = options;
  if (batchSize && ids) throw invalid("agent.table() takes batchSize or ids, not both.");
  return { kind: "table", path: withinProject(path, project), ...(batchSize && { batchSize }), ...(ids && { ids }) };
}

/** Before approval, `argv` may not be known. */
export function checkCommand(argv: string[] | undefined, grant: Grant): void {
  if (!grant.shell)
    throw new WorkflowError(
      "policy_denied",
      "agent.exec() needs the shell permission. Declare it in meta: pi: { permissions: { shell: true } }.",
    );
  if (argv) checkProgram(argv, grant.shell.allowlist);
}

function execSpec({ subject, options: given }: Asked, grant: Grant, project: string): PlainSpec {
  if (typeof subject === "string")
    throw invalid('agent.exec() takes an array, as in ["npm", "test"]: no shell splits a command into words.');
  const words = Array.isArray(subject) ? subject.map((word) => (typeof word === "number" ? `${word}` : word)) : subject;
  const { argv, options } = FORMATS.exec.parse({ argv: words, options: given }, "invalid_call", "agent.exec()");
  if (!argv[0]) throw invalid("agent.exec(): the program's name is empty.");
  if (Buffer.byteLength(argv.join(" ")) > MAX_COMMAND_LENGTH)
    throw invalid(`agent.exec(): the command has over ${MAX_COMMAND_LENGTH} bytes.`);
  checkCommand(argv, grant);
  return {
    kind: "exec",
    argv,
    cwd: folderOf(options.cwd, project),
    timeoutMs: options.timeoutMs ?? DEFAULT_COMMAND_MS,
    discardChanges: options.discardChanges || undefined,
    grant,
  };
}

function questionSpec({ subject, options: given }: Asked): PlainSpec {
  const asked = { question: subject, options: given };
  const { question, options } = FORMATS.askUser.parse(asked, "invalid_call", "agent.askUser()");
  const { schema, timeoutMs } = options;
  if (!question.trim()) throw invalid("agent.askUser(): the question is empty.");
  checkSchema(schema);
  if (choicesOf(schema)?.length === 0) throw invalid("agent.askUser(): the schema's enum leaves nothing to choose.");
  const fallback = options.default === undefined ? undefined : { value: options.default };
  // null is how a script tells "nobody answered" from every answer.
  const problems = fallback && fallback.value !== null ? problemsOf(fallback.value, schema, "default") : [];
  if (problems.length > 0) throw invalid(`agent.askUser(): ${problems.join(" ")}`);
  return { kind: "askUser", question, schema, fallback, timeoutMs };
}

function reportSpec({ subject, options: given }: Asked): PlainSpec {
  const asked = FORMATS.report.parse({ findings: subject, options: given }, "invalid_call", "agent.report()");
  const { label: _label, phase: _phase, ...options } = asked.options;
  return { kind: "report", claims: asked.findings, options };
}

/** It gives the outcome its findings. So it is made anew in each launch, against the baseline of that day. */
export const isFinalReport = (spec: PlainSpec): boolean => spec.kind === "report" && !spec.options.draft;

/** Throws `invalid_call` or `policy_denied`. It touches no file's content and runs nothing. */
export function plainSpecOf(asked: Asked, grant: Grant, project: string): PlainSpec {
  const { kind, subject, options } = asked;
  if (kind === "files") return filesSpec(asked, project);
  if (kind === "table") return tableSpec(asked, project);
  if (kind === "exec") return execSpec(asked, grant, project);
  if (kind === "report") return reportSpec(asked);
  if (kind === "askUser") return questionSpec(asked);
  const read = FORMATS.read.parse({ path: subject, options }, "invalid_call", "agent.read()");
  return { kind, path: withinProject(read.path, project), ...(read.options.nullIfNotText && { nullIfNotText: true }) };
}

/** What screens show in place of a prompt. */
export function describePlainCall({ kind, subject, options }: Asked): string {
  const spell = (word: unknown) => (typeof word === "string" && /^[^\s"]+$/.test(word) ? word : JSON.stringify(word));
  if (kind === "askUser") return clip(typeof subject === "string" ? subject : kind, MAX_QUESTION_LENGTH);
  if (kind === "report") return `report ${count(Array.isArray(subject) ? subject.length : 0, "finding")}`;
  const since = options.changedSince === undefined ? [] : ["changed", "since", options.changedSince];
  return clip([kind, subject, since].flat().map(spell).join(" "), MAX_COMMAND_LENGTH);
}

/** As `fingerprintOf`, and as lasting. A question has `tree` too: a yes to one change is no yes to another. */
export function plainFingerprintOf(spec: PlainSpec, tree: string | undefined): string {
  const hashOf = (parts: object) => hashJson({ ...parts, kind: spec.kind, tree }).slice(0, 32);
  if (spec.kind === "askUser") return hashOf({ question: spec.question, schema: spec.schema });
  if (spec.kind !== "exec") return hashOf(spec);
  return hashOf({ argv: spec.argv, cwd: spec.cwd, inPlace: spec.grant.inPlace, discardChanges: spec.discardChanges });
}
