// What OpenAPI and JSON Schema's early drafts spell otherwise, in the spelling that ajv and the providers take.
export type Schema = Record<string, unknown>;

const HOLD_SCHEMAS = `items prefixItems additionalItems unevaluatedItems contains additionalProperties
  unevaluatedProperties propertyNames allOf anyOf oneOf not if then else`.split(/\s+/);
const HOLD_NAMED_SCHEMAS = "properties patternProperties dependentSchemas dependencies $defs definitions".split(" ");
const BOUNDS = { exclusiveMinimum: "minimum", exclusiveMaximum: "maximum" };

export const isObject = (value: unknown): value is Schema =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** A copy in which each schema directly inside has been changed. */
export function mapSubschemas(schema: Schema, change: (part: Schema) => unknown): Schema {
  const changed = (part: unknown): unknown =>
    Array.isArray(part) ? part.map(changed) : isObject(part) ? change(part) : part;
  const copy = { ...schema };
  for (const key of HOLD_SCHEMAS) if (key in schema) copy[key] = changed(schema[key]);
  for (const key of HOLD_NAMED_SCHEMAS) {
    const named = schema[key];
    if (isObject(named))
      copy[key] = Object.fromEntries(Object.entries(named).map(([name, part]) => [name, changed(part)]));
  }
  return copy;
}

function allowingNull(schema: Schema): Schema {
  if (schema.type === undefined && schema.enum === undefined) return { anyOf: [schema, { type: "null" }] };
  return {
    ...schema,
    ...(schema.type !== undefined && { type: [...new Set([schema.type, "null"].flat())] }),
    ...(Array.isArray(schema.enum) && { enum: [...new Set([...schema.enum, null])] }),
  };
}

/** A copy with the same meaning. What is malformed stays so, for ajv to name. */
export function modernSchema({ nullable, ...schema }: Schema): Schema {
  for (const [exclusive, bound] of Object.entries(BOUNDS)) {
    if (schema[exclusive] === true) [schema[exclusive], schema[bound]] = [schema[bound], undefined];
    if (schema[exclusive] === false) delete schema[exclusive];
  }
  // `maxItems: Infinity` is null in JSON.
  for (const key of Object.keys(schema)) if (/^(min|max)/.test(key) && schema[key] === null) delete schema[key];

  if (typeof schema.required === "boolean") delete schema.required;
  const marked = Object.entries(isObject(schema.properties) ? schema.properties : {})
    .filter(([, part]) => isObject(part) && part.required === true)
    .map(([name]) => name);
  if (marked.length > 0) schema.required = [...new Set([schema.required ?? [], marked].flat())];

  const modern = mapSubschemas(schema, modernSchema);
  return nullable === true ? allowingNull(modern) : modern;
}
