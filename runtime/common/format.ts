import { createRequire } from "node:module";
import type { Ajv, ErrorObject, ValidateFunction } from "ajv";
import { type Static, type TProperties, type TSchema, Type } from "typebox";
import { Check } from "typebox/schema";
import { type ErrorKind, WorkflowError } from "./errors.ts";
import { readJson } from "./files.ts";
import { clip, didYouMean } from "./text.ts";

// Loaded on first use, which in most processes never comes.
const require = createRequire(import.meta.url);
let ajv: Ajv | undefined;

/** Our own schemas are typed, so ajv is spared its meta-schema and its optimiser: both cost more than they save. */
function compile(schema: TSchema): ValidateFunction {
  ajv ??= new (require("ajv") as typeof import("ajv")).Ajv({
    allErrors: true,
    verbose: true,
    strict: false,
    meta: false,
    validateSchema: false,
    code: { optimize: false },
  });
  return ajv.compile(schema);
}

const MAX_PROBLEMS = 20;
/** To compile a schema costs about as much as to interpret it this often, and a short command gets nowhere near. */
const INTERPRETED_CHECKS = 100;

/** The keys that a JSON Pointer leads through. */
export function stepsOf(pointer: string): string[] {
  const steps = pointer.split("/").slice(1);
  return steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function pathOf(root: string, pointer: string): string {
  const keys = stepsOf(pointer);
  return keys.reduce((path, key) => (/^\d+$/.test(key) ? `${path}[${key}]` : path ? `${path}.${key}` : key), root);
}

function describeProblem({ keyword, params, message, instancePath, parentSchema, data }: ErrorObject, root: string) {
  const path = pathOf(root, instancePath);
  const inside = (key: string) => (path ? `${path}.${key}` : key);
  if (keyword === "required") return `${inside(params.missingProperty)} is missing.`;
  if (keyword === "additionalProperties") {
    const key = params.additionalProperty;
    return `${inside(key)} is not a known key.${didYouMean(key, Object.keys(parentSchema?.properties ?? {}))}`;
  }
  const allowed = keyword === "enum" ? params.allowedValues : keyword === "const" ? [params.allowedValue] : undefined;
  const expected = allowed ? `must be ${allowed.map((value: unknown) => JSON.stringify(value)).join(" or ")}` : message;
  return `${path || "the value"} ${expected}, but is ${clip(JSON.stringify(data) ?? "undefined", 60)}.`;
}

/** ajv's errors as sentences that name the field, what was expected and what came. */
export function describeProblems(errors: ErrorObject[] | null | undefined, root: string): string[] {
  const telling = (errors ?? []).filter((error) => error.keyword !== "if");
  const problems = [...new Set(telling.slice(0, MAX_PROBLEMS).map((error) => describeProblem(error, root)))];
  return telling.length > MAX_PROBLEMS ? [...problems, `And ${telling.length - MAX_PROBLEMS} more.`] : problems;
}

/** One JSON Schema as both a type and a check. It is compiled once it is used much, or has a fault to describe. */
export class Format<Schema extends TSchema> {
  readonly #schema: Schema;
  #validate: ValidateFunction | undefined;
  #checks = 0;

  constructor(schema: Schema) {
    this.#schema = schema;
  }

  problems(value: unknown, root = ""): string[] {
    if (!this.#validate && ++this.#checks <= INTERPRETED_CHECKS && Check(this.#schema, value)) return [];
    this.#validate ??= compile(this.#schema);
    return this.#validate(value) ? [] : describeProblems(this.#validate.errors, root);
  }

  parse(value: unknown, kind: ErrorKind, where: string): Static<Schema> {
    const problems = this.problems(value);
    if (problems.length > 0) throw new WorkflowError(kind, `${where}: ${problems.join(" ")}`);
    return value as Static<Schema>;
  }

  /** The file's content, or undefined if there is no such file. */
  read(path: string): Static<Schema> | undefined {
    const value = readJson(path);
    return value === undefined ? undefined : this.parse(value, "invalid_file", path);
  }
}

/** Objects told apart by `type`, each checked against its own schema so that errors stay exact. */
export type Tagged<Shapes extends Record<string, TSchema>> = {
  [Tag in keyof Shapes]: { type: Tag } & Static<Shapes[Tag]>;
}[keyof Shapes];

export function taggedParser<Shapes extends Record<string, TSchema>>(shapes: Shapes, kind: ErrorKind) {
  const formats = new Map(Object.entries(shapes).map(([tag, shape]) => [tag, new Format(shape)]));
  return (value: unknown, where: string): Tagged<Shapes> => {
    const tag = (value as { type?: string } | null)?.type;
    const format = formats.get(tag as string);
    if (!format) throw new WorkflowError(kind, `${where}: unknown type ${clip(String(JSON.stringify(tag)), 60)}.`);
    return format.parse(value, kind, where) as Tagged<Shapes>;
  };
}

/** An object whose keys are all optional, and which takes no others. */
export const Options = <Properties extends TProperties>(properties: Properties) =>
  Type.Partial(Type.Object(properties), { additionalProperties: false });

export const PositiveInteger = (maximum = Number.MAX_SAFE_INTEGER) => Type.Integer({ minimum: 1, maximum });

export const Nullable = <Schema extends TSchema & { type: string }>(schema: Schema) =>
  Type.Unsafe<Static<Schema> | null>({ ...schema, type: [schema.type, "null"] });

export type JsonSchema = boolean | Record<string, unknown>;
export const AnyJsonSchema = Type.Unsafe<JsonSchema>({ type: ["object", "boolean"] });
