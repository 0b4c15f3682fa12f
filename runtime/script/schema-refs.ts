// Writes a schema's references out. Providers differ in which they follow, and Gemini refuses some loops.
import { stepsOf } from "../common/format.ts";
import { isObject, mapSubschemas, modernSchema, type Schema } from "./schema-dialects.ts";

/** References among shared parts can double a schema at each level. Past this many parts, one is written out once. */
const MAX_PARTS = 300;
const ROOT_URL = "schema:/root";
const ANNOTATIONS = ["description", "title", "default", "examples", "$comment", "$schema", "$id", "$anchor"];

export const isAnnotation = (keyword: string): boolean => ANNOTATIONS.includes(keyword);

/** The schema with one more sentence in its description. */
export function described(schema: Schema, sentence: unknown): Schema {
  const description = [schema.description, sentence].filter((part) => typeof part === "string").join(" ");
  return { ...schema, description: description || undefined };
}

const resolveUrl = (url: string, base: string) => URL.parse(url, base)?.href.replace(/#\/?$/, "");

/** The address that each part's references start from, and the part that each `$id` and anchor names. */
function indexOf(root: Schema) {
  const bases = new Map<unknown, string>();
  const named = new Map<string | undefined, unknown>([[ROOT_URL, root]]);
  function visit(part: unknown, outer: string): void {
    if (typeof part !== "object" || part === null) return;
    const { $id, $anchor, $dynamicAnchor } = part as Schema;
    const id = typeof $id === "string" ? resolveUrl($id, outer) : undefined;
    const base = id?.split("#")[0] ?? outer;
    if (id) named.set(id, part);
    for (const anchor of [$anchor, $dynamicAnchor])
      if (typeof anchor === "string") named.set(`${base}#${anchor}`, part);
    bases.set(part, base);
    for (const inner of Object.values(part)) visit(inner, base);
  }
  visit(root, ROOT_URL);

  return function targetOf(part: Schema, reference: string): unknown {
    const url = resolveUrl(reference, bases.get(part) ?? ROOT_URL);
    if (url === undefined || named.has(url)) return named.get(url);
    const [address, pointer = ""] = url.split("#");
    if (!pointer.startsWith("/")) return undefined;
    const steps = stepsOf(decodeURIComponent(pointer));
    return steps.reduce((at, step) => (at as Schema | undefined)?.[step], named.get(address));
  };
}

function joined(own: Schema, target: Schema): Schema {
  const hasRules = Object.keys(own).some((key) => !isAnnotation(key));
  if (hasRules) return { ...own, allOf: [target, own.allOf ?? []].flat() };
  return described({ ...target, ...own, description: own.description }, target.description);
}

/**
 * The schema with no `$ref`. Where a part holds itself, the inner one has only its type, and names the outer in its
 * description. So the result is for a model to read, not for checking.
 */
export function inlineRefs(root: Schema): Schema {
  const targetOf = indexOf(root);
  const open: Schema[] = [];
  const written = new Set<Schema>();
  const names = new Map<Schema, string>();
  let parts = 0;

  function follow(target: unknown): Schema {
    if (!isObject(target)) return target === false ? { not: {} } : {};
    const isLoop = open.includes(target);
    if (!isLoop && !(written.has(target) && parts > MAX_PARTS)) {
      written.add(target);
      // It may lie under a keyword that no draft knows, such as OpenAPI's `components`.
      return modernSchema(inline(target));
    }
    const name = names.get(target) ?? `shape ${names.size + 1}`;
    names.set(target, name);
    const type = target.nullable === true ? undefined : target.type;
    return { type, description: `The same schema as "${name}".` };
  }

  function inline(part: Schema): Schema {
    const { $ref, $defs: _defs, definitions: _definitions, ...rest } = part;
    parts++;
    open.push(part);
    const own = mapSubschemas(rest, inline);
    const copy = typeof $ref === "string" ? joined(own, follow(targetOf(part, $ref))) : own;
    open.pop();
    return names.has(part) ? described(copy, `This is "${names.get(part)}".`) : copy;
  }

  const first = inline(root);
  if (names.size === 0) return first;
  // Only now is it known which parts need to say their names.
  parts = 0;
  written.clear();
  return inline(root);
}
