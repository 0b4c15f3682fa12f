// Values that meet a script's schema, for a dry run. The same seed gives the same value.
import { generateSync } from "json-schema-faker";
import { messageOf, WorkflowError } from "../common/errors.ts";
import type { JsonSchema } from "../common/format.ts";
import { isTooSlow, runWithin } from "../common/time-limit.ts";
import { CHECK_TIMEOUT_MS, compileSchema } from "./schema.ts";
import { mapSubschemas, modernSchema, type Schema } from "./schema-dialects.ts";

const TRIES = 30;
const NUMBER_BOUNDS = ["maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
const TEXT_RULES = ["pattern", "format", "enum", "const"];

/** Formats that the validator knows and the generator does not, each with one that meets it. */
const LIKE_FORMATS = new Map([
  ["url", "uri"],
  ["iso-time", "time"],
  ["iso-date-time", "date-time"],
]);

/** In the generator's spelling. */
function respelled(schema: Schema): Schema {
  const copy = mapSubschemas(schema, respelled);
  if (typeof copy.format === "string") copy.format = LIKE_FORMATS.get(copy.format) ?? copy.format;
  return Array.isArray(copy.items) ? { ...copy, prefixItems: copy.items, items: copy.additionalItems } : copy;
}

/** Narrows a schema to what a script is likely to expect: short lists, small positive numbers, and some text. */
function plausible(schema: Schema, hasItems: boolean): Schema {
  const copy = mapSubschemas(schema, (part) => plausible(part, hasItems));
  const isA = (type: string) => [copy.type].flat().includes(type);
  const hasAny = (keywords: string[]) => keywords.some((keyword) => copy[keyword] !== undefined);
  const within = (wanted: number, least: unknown, most: unknown) =>
    Math.min(Math.max(wanted, Number(least ?? 0)), Number(most ?? Number.POSITIVE_INFINITY));
  if (isA("array") && !copy.prefixItems) {
    const { minItems, maxItems } = copy;
    copy.minItems = within(hasItems ? 1 : 0, minItems, maxItems);
    copy.maxItems = within(hasItems ? 2 : 0, minItems, maxItems);
  }
  if (isA("string") && !hasAny(TEXT_RULES)) copy.minLength = within(6, copy.minLength, copy.maxLength);
  if ((isA("integer") || isA("number")) && !hasAny(NUMBER_BOUNDS)) {
    copy.minimum ??= 1;
    copy.maximum = Number(copy.minimum) + 9;
  }
  return copy;
}

/** A script that asks about several items at once numbers them, and expects each back once. */
function withNumberedIds(value: unknown): unknown {
  if (Array.isArray(value))
    return value.map((item, index) => (Number.isInteger(item?.id) ? { ...item, id: index + 1 } : item));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, withNumberedIds(part)]));
}

/** Without `hasItems`, lists are as short as they may be. Throws if no value is found that meets the schema. */
export function makeUp(schema: JsonSchema, seed: number, hasItems: boolean): unknown {
  const validate = compileSchema(schema);
  const modern = typeof schema === "boolean" ? schema : respelled(modernSchema(schema));
  const narrow = typeof modern === "boolean" ? modern : plausible(modern, hasItems);
  let problem = "";
  for (let tried = 0; tried < TRIES; tried++) {
    const isNarrow = tried < TRIES / 3;
    const options = { seed: seed + tried, alwaysFakeOptionals: isNarrow };
    try {
      const value = runWithin(CHECK_TIMEOUT_MS, () => generateSync(isNarrow ? narrow : modern, options)) ?? null;
      const numbered = withNumberedIds(value);
      if (validate(numbered, "The value").length === 0) return numbered;
      problem = validate(value, "The value").join(" ");
      if (!problem) return value;
    } catch (error) {
      problem = messageOf(error);
      if (isTooSlow(error)) break;
    }
  }
  throw new WorkflowError("schema", `No value could be made up for its schema. Give one with --answers. ${problem}`);
}
