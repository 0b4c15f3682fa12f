// A script's schema as a tool's parameters, in the part of JSON Schema that every provider takes.
// It allows all that the script's schema allows, and says the rest in descriptions. Answers are checked against the original.
import type { JsonSchema } from "../../common/format.ts";
import { isObject, modernSchema, type Schema } from "../../script/schema-dialects.ts";
import { described, inlineRefs, isAnnotation } from "../../script/schema-refs.ts";

/** Anthropic refuses any other name for a parameter. Deeper down, any name will do. */
const PARAMETER_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;
/** Providers refuse these at the root, or pi leaves them out there. */
const NOT_AT_ROOT =
  `anyOf oneOf allOf not if enum const $ref patternProperties propertyNames minProperties maxProperties
  dependencies dependentRequired dependentSchemas`.split(/\s+/);
const COUNTS = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];

const unique = <T>(list: T[]): T[] => [...new Map(list.map((one) => [JSON.stringify(one), one])).values()];
const anyOf = (parts: Schema[]): Schema => (parts.length > 1 ? { anyOf: parts } : (parts[0] ?? {}));

/** Whether a keyword can go as it is. ajv lets much pass that a provider's check of the schema would not. */
function isPortable(keyword: string, value: unknown): boolean {
  if (COUNTS.includes(keyword)) return Number.isSafeInteger(value) && (value as number) >= 0;
  if (BOUNDS.includes(keyword)) return typeof value === "number";
  if (keyword === "description" || keyword === "title") return typeof value === "string";
  return keyword === "const" || keyword === "default" || (keyword === "uniqueItems" && typeof value === "boolean");
}

/** Each of these moves what it can from `left` into its result. */
function takeKind(left: Schema): Schema {
  const values = Array.isArray(left.enum) ? unique(left.enum) : undefined;
  const types = unique([left.type ?? []].flat());
  // Some providers refuse an enum with no type.
  if (types.length === 0 && (values ?? [left.const]).every((value) => typeof value === "string")) types.push("string");
  delete left.type;
  delete left.enum;
  return { type: types.length > 1 ? types : types[0], enum: values };
}

function takeProperties(left: Schema): Schema {
  const named = new Map(Object.entries(isObject(left.properties) ? left.properties : {}));
  const required = Array.isArray(left.required) ? unique(left.required.map(String)) : [];
  // Beside patterns it is about other names than it would be alone.
  const others = left.patternProperties ? undefined : left.additionalProperties;
  // Gemini refuses a required name that is not among the properties.
  for (const name of required) if (!named.has(name)) named.set(name, {});
  const properties = Object.fromEntries([...named].map(([name, part]) => [name, portable(part)]));
  delete left.properties;
  delete left.required;
  if (others !== undefined) delete left.additionalProperties;
  return {
    properties: named.size > 0 ? properties : undefined,
    required: required.length > 0 ? required : undefined,
    additionalProperties: others === undefined || typeof others === "boolean" ? others : portable(others),
  };
}

/** OpenAI wants `items` for every array, and no spelling of a tuple suits all. A tuple stays in `left`, for its order. */
function takeItems(left: Schema, isArray: boolean): Schema {
  if (Array.isArray(left.items)) {
    [left.prefixItems, left.items] = [left.items, left.additionalItems];
    delete left.additionalItems;
  }
  const { prefixItems, items, maxItems } = left;
  if (!Array.isArray(prefixItems)) {
    delete left.items;
    return isArray || items !== undefined ? { items: portable(items) } : {};
  }
  const isClosed = items === false || (typeof maxItems === "number" && maxItems <= prefixItems.length);
  if (!isClosed && !isObject(items)) return { items: {} };
  return { items: anyOf(unique([...prefixItems, ...(isClosed ? [] : [items])].map(portable))) };
}

function takeBranches(left: Schema): Schema {
  const taken: Schema = {};
  for (const [from, to] of Object.entries({ allOf: "allOf", anyOf: "anyOf", oneOf: "anyOf" })) {
    const branches = left[from];
    if (!Array.isArray(branches) || branches.length === 0 || to in taken) continue;
    taken[to] = branches.map(portable);
    delete left[from];
  }
  return taken;
}

function portable(schema: unknown): Schema {
  if (!isObject(schema)) return schema === false ? { description: "No value is allowed here." } : {};
  const left = { ...schema };
  const kind = takeKind(left);
  const isArray = [kind.type].flat().includes("array");
  const result = { ...kind, ...takeProperties(left), ...takeItems(left, isArray), ...takeBranches(left) };
  const rules: [string, unknown][] = [];
  for (const [keyword, value] of Object.entries(left)) {
    if (isPortable(keyword, value)) result[keyword] = value;
    else if (value !== undefined && (!isAnnotation(keyword) || keyword === "examples")) rules.push([keyword, value]);
  }
  return rules.length > 0 ? described(result, `Also: ${JSON.stringify(Object.fromEntries(rules))}`) : result;
}

/** Providers take only a plain object as a tool's parameters. */
function needsWrapping(schema: Schema, { properties = {} }: Schema): boolean {
  // Properties with no type mean an object, though the schema would let any other value through unchecked.
  const type = schema.type ?? (schema.properties && "object");
  return (
    type !== "object" ||
    NOT_AT_ROOT.some((keyword) => keyword in schema) ||
    Object.keys(properties as Schema).some((name) => !PARAMETER_NAME.test(name))
  );
}

/** If `isWrapped`, the answer is the parameter `value`. */
export function toolSchemaFor(schema: JsonSchema): { parameters: Schema; isWrapped: boolean } {
  const modern = typeof schema === "boolean" ? {} : modernSchema(schema);
  // Through JSON, to be rid of the keywords that are undefined.
  const value: Schema = JSON.parse(JSON.stringify(portable(inlineRefs(modern))));
  const isWrapped = needsWrapping(modern, value);
  const shape = isWrapped ? { properties: { value }, required: ["value"] } : value;
  return { parameters: { type: "object", properties: {}, ...shape }, isWrapped };
}
