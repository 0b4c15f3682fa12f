/** The part of JSON Schema that says what a value looks like. */
export interface Schema {
  type?: string | string[];
  $ref?: string;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  properties?: Record<string, Schema>;
  items?: Schema;
  minItems?: number;
  maxItems?: number;
  minimum?: number;
  maximum?: number;
  minLength?: number;
  maxLength?: number;
}

const MAX_DEPTH = 8;
const clamp = (value: number, low = value, high = Math.max(value, low)) => Math.min(Math.max(value, low), high);

/** A small value that an everyday schema accepts. `serial` makes the items of a list differ. */
export function sampleOf(schema: Schema, root = schema, depth = 0, serial = ""): unknown {
  const inner = (part: Schema, suffix = serial) => sampleOf(part, root, depth + 1, suffix);
  if (depth > MAX_DEPTH) return null;
  if (schema.$ref) {
    const steps = schema.$ref.split("/").slice(1);
    return inner(steps.reduce((at, step) => Reflect.get(at, step), root));
  }
  if ("const" in schema) return schema.const;
  if (schema.enum) return schema.enum[0];
  const alternative = schema.type ? undefined : (schema.anyOf ?? schema.oneOf)?.[0];
  if (alternative) return inner(alternative);

  const [type] = [schema.type ?? (schema.properties ? "object" : "string")].flat();
  if (type === "object")
    return Object.fromEntries(Object.entries(schema.properties ?? {}).map(([key, part]) => [key, inner(part)]));
  if (type === "array") {
    const length = clamp(2, schema.minItems, schema.maxItems);
    return Array.from({ length }, (_, index) => inner(schema.items ?? {}, `${serial}${index}`));
  }
  if (type === "number" || type === "integer") return clamp(1, schema.minimum, schema.maximum);
  if (type === "string") return `sample${serial}`.padEnd(schema.minLength ?? 0, "x").slice(0, schema.maxLength);
  return type === "boolean" ? true : null;
}
