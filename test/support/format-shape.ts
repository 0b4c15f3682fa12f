// What a reader of a stored run relies on, as one line for each field and for each value that a field may take.

export interface ShapeLine {
  text: string;
  /** The lines of the optional fields that it lies in. A reader that knows none of such a field ignores all of it. */
  inside: string[];
}

function linesOf(schema: any, path: string, isOptional: boolean, outer: string[]): ShapeLine[] {
  const text = `${path}${isOptional ? "?" : ""}: ${schema.type ?? (schema.enum ? "enum" : "any")}`;
  const inside = isOptional ? [...outer, text] : outer;
  const values = schema.enum ?? ("const" in schema ? [schema.const] : []);
  return [
    { text, inside },
    ...values.map((value) => ({ text: `${path} = ${value}`, inside })),
    ...(schema.items ? linesOf(schema.items, `${path}[]`, false, inside) : []),
    ...(schema.anyOf ?? []).flatMap((choice, index) => linesOf(choice, `${path}|${index}`, false, inside)),
    ...Object.entries(schema.properties ?? {}).flatMap(([name, field]) =>
      linesOf(field, `${path}.${name}`, !schema.required?.includes(name), inside),
    ),
  ];
}

/** The kinds of a failure are listed once, as every failure has the same. */
const merged = ({ text, inside }: ShapeLine): ShapeLine =>
  /\.(failure|error)\.kind = /.test(text)
    ? { text: text.replace(/.*kind = /, "failure.kind = "), inside: [] }
    : { text, inside };

export function shapeOf(schemas: Record<string, object>): ShapeLine[] {
  const lines = Object.entries(schemas).flatMap(([name, schema]) => linesOf(schema, name, false, []));
  const compared = lines.filter(({ text }) => !text.startsWith("record.formatVersion")).map(merged);
  return [...new Map(compared.map((line) => [line.text, line])).values()];
}
