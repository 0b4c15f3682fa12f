// JSON Schema ignores what it does not know, so a sketch such as { files: "string[]" } is valid, and checks nothing.
import { clip } from "../common/text.ts";
import { isKeyword } from "./schema.ts";
import { isObject, mapSubschemas, type Schema } from "./schema-dialects.ts";

const TYPE_WORD = /^(string|number|integer|boolean|object|array)((?:\[\]){0,4})\??$/i;
const SAY_WHAT_IT_IS = ["type", "properties", "items", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"];
/** Keywords that are also everyday names of fields. */
const EVERYDAY = ["title", "description", "id", "default", "examples", "format"];

const isTypeWord = (value: unknown): value is string => typeof value === "string" && TYPE_WORD.test(value);
const looksLikeType = (value: unknown): boolean =>
  Array.isArray(value)
    ? value.length === 1 && looksLikeType(value[0])
    : isTypeWord(value) || (isObject(value) && isTypeWord(value.type));

/** The keys that were meant as fields of the answer, and stand outside `properties`. */
function strayFieldsOf(schema: Schema): string[] {
  const keys = Object.keys(schema).filter((key) => !/^(x-|\$|example$)/.test(key));
  const unknown = keys.filter((key) => !isKeyword(key));
  const isSketch = !SAY_WHAT_IT_IS.some((key) => key in schema);
  if (isSketch)
    return keys.filter((key) => unknown.includes(key) || (EVERYDAY.includes(key) && isTypeWord(schema[key])));
  return unknown.filter((key) => looksLikeType(schema[key]));
}

/** The schema that a sketch stands for. */
function spelledOut(sketch: unknown): unknown {
  if (Array.isArray(sketch)) return { type: "array", items: spelledOut(sketch[0] ?? "string") };
  if (isObject(sketch)) return isTypeWord(sketch.type) ? sketch : objectOf(sketch, Object.keys(sketch));
  if (!isTypeWord(sketch)) return { type: sketch === null ? "null" : typeof sketch };
  const word = sketch.replace("?", "").toLowerCase();
  return word.endsWith("[]") ? spelledOut([word.slice(0, -2)]) : { type: word };
}

const objectOf = (sketch: Schema, fields: string[]) => ({
  type: "object",
  properties: Object.fromEntries(fields.map((field) => [field, spelledOut(sketch[field])])),
  required: fields.filter((field) => !String(sketch[field]).endsWith("?")),
});

const show = (value: unknown, maxLength: number) => clip(JSON.stringify(value), maxLength);
const advice = (written: unknown, meant: unknown) =>
  `${show(written, 100)} is not JSON Schema, so it checks nothing. Write ${show(meant, 500)}.`;

/** What is wrong with the first part of a schema that is only a sketch, and what to write. */
export function findShorthand(schema: unknown): string | undefined {
  if (!isObject(schema)) return undefined;
  const fields = strayFieldsOf(schema);
  if (fields.length > 0)
    return advice(Object.fromEntries(fields.map((field) => [field, schema[field]])), objectOf(schema, fields));

  const direct = [...Object.values(isObject(schema.properties) ? schema.properties : {}), ...[schema.items].flat()];
  const bare = direct.find((part) => typeof part === "string" || Array.isArray(part));
  if (bare !== undefined) return advice(bare, spelledOut(bare));

  let found: string | undefined;
  mapSubschemas(schema, (part) => {
    found ??= findShorthand(part);
  });
  return found;
}
