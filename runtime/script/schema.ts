import { createRequire } from "node:module";
import type { ErrorObject, Options } from "ajv";
import type { Ajv2019 } from "ajv/dist/2019.js";
import type { Ajv2020 } from "ajv/dist/2020.js";
import type { FormatsPlugin } from "ajv-formats";
import { messageOf } from "../common/errors.ts";
import { describeProblems, type JsonSchema } from "../common/format.ts";
import { isTooSlow, runWithin } from "../common/time-limit.ts";
import { type Check, parseJsonStrings, type Reading } from "./json-strings.ts";
import { modernSchema } from "./schema-dialects.ts";

/** Says what is wrong with a value; nothing if it is valid. `root` is the value's name in those sentences. */
export type Validator = (value: unknown, root: string) => string[];

const MAX_CACHED = 200;
export const CHECK_TIMEOUT_MS = 1000;
const checks = new Map<string, Check>();

/** Patterns such as "[\w\-\_]+" are everyday JavaScript, but errors under the "u" flag that JSON Schema asks for. */
const regExp = Object.assign(
  (pattern: string, flags: string) => {
    try {
      return new RegExp(pattern, flags);
    } catch {
      return new RegExp(pattern);
    }
  },
  { code: "new RegExp" },
);

// Compiling finds a malformed keyword by itself. The meta-schema would also refuse harmless things, and slowly.
const OPTIONS: Options = {
  allErrors: true,
  verbose: true,
  strict: false,
  // Or a field named "constructor" is found on every object, and 0.3 is no multiple of 0.1.
  ownProperties: true,
  multipleOfPrecision: 9,
  logger: false,
  meta: false,
  validateSchema: false,
  code: { regExp, optimize: false },
};

// Loaded on first use, as many scripts have no schema, and most have none of 2020.
const require = createRequire(import.meta.url);
const ajv2019 = (): Ajv2019 => new (require("ajv/dist/2019.js").Ajv2019)(OPTIONS);
const ajv2020 = (): Ajv2020 => new (require("ajv/dist/2020.js").Ajv2020)(OPTIONS);

let drafts: (Ajv2019 | Ajv2020)[] | undefined;

export function isKeyword(word: string): boolean {
  drafts ??= [ajv2019(), ajv2020()];
  return drafts.some(({ RULES }) => Object.hasOwn(RULES.keywords, word));
}

function withinTime(value: unknown, root: string, work: () => Reading): Reading {
  try {
    return runWithin(CHECK_TIMEOUT_MS, work);
  } catch (error) {
    const reason = isTooSlow(error) ? "a pattern in the schema is too slow" : messageOf(error);
    return { value, problems: [`${root || "The value"} could not be checked: ${reason}.`] };
  }
}

function checkFor(schema: JsonSchema): Check {
  const text = JSON.stringify(schema);
  const cached = checks.get(text);
  if (cached) return cached;

  // One ajv for each schema: an instance keeps all that it has compiled, and refuses a second use of an $id.
  const ajv = text.includes('"prefixItems":') ? ajv2020() : ajv2019();
  (require("ajv-formats") as FormatsPlugin)(ajv.removeKeyword("id") as Ajv2019);
  const validate = ajv.compile(typeof schema === "boolean" ? schema : { ...modernSchema(schema), $async: false });
  const check: Check = (value) => (validate(value) ? [] : (validate.errors as ErrorObject[]));

  if (checks.size >= MAX_CACHED) checks.clear();
  checks.set(text, check);
  return check;
}

/** Compiles a script's JSON Schema, of any draft. Throws ajv's own error if it is malformed. */
export function compileSchema(schema: JsonSchema): Validator {
  const check = checkFor(schema);
  return (value, root) =>
    withinTime(value, root, () => ({ value, problems: describeProblems(check(value), root) })).problems;
}

/** The same for what a model sends, in which an array or an object may be a string of JSON. */
export function compileAnswerReader(schema: JsonSchema): (value: unknown, root: string) => Reading {
  const check = checkFor(schema);
  return (value, root) => withinTime(value, root, () => parseJsonStrings(value, check, root));
}
