// How two answers differ, and how sure a share of equal ones is.
import { isDeepStrictEqual } from "node:util";

/** Two answers to one item. `id` is set for an entry of an answer that covers several. */
export interface Item {
  id?: string | number;
  values: [unknown, unknown];
}

export interface Agreement {
  pairs: number;
  equal: number;
  /** Null with no pairs. `low` and `high` bound it with 95% confidence. */
  share: number | null;
  low: number | null;
  high: number | null;
}

const Z_95 = 1.959964;

type Fields = Record<string, unknown>;
const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Wilson's interval, which also holds for few pairs and for a share near 1. */
export function agreementOf(equal: number, pairs: number): Agreement {
  if (pairs === 0) return { pairs, equal, share: null, low: null, high: null };
  const [share, spread] = [equal / pairs, Z_95 ** 2 / pairs];
  const middle = (share + spread / 2) / (1 + spread);
  const margin = Math.sqrt(spread * share * (1 - share) + spread ** 2 / 4) / (1 + spread);
  const rounded = (value: number) => Math.max(0, Math.round(value * 1e4) / 1e4);
  return { pairs, equal, share: rounded(share), low: rounded(middle - margin), high: rounded(middle + margin) };
}

/** An answer that is nothing but a list of objects with ids, as one for a batch of rows is. Each is without its id. */
function entriesOf(answer: unknown): Map<string | number, Fields> | undefined {
  const [list, ...others] = isObject(answer) ? Object.values(answer) : [answer];
  if (others.length > 0 || !Array.isArray(list) || !list.every(isObject)) return undefined;
  const idKey = ["_id", "id"].find((key) => list.every((entry) => ["string", "number"].includes(typeof entry[key])));
  if (!idKey) return undefined;
  return new Map(list.map(({ [idKey]: id, ...fields }) => [id as string | number, fields]));
}

/** An entry that only one answer has is set against null. */
export function itemsOf(first: unknown, second: unknown): Item[] {
  const [mine, theirs] = [entriesOf(first), entriesOf(second)];
  if (!mine || !theirs || mine.size + theirs.size === 0) return [{ values: [first, second] }];
  return [...new Set([...mine.keys(), ...theirs.keys()])].map((id) => ({
    id,
    values: [mine.get(id) ?? null, theirs.get(id) ?? null],
  }));
}

/** A model's space at the end of a text is no other answer. */
export const isEqual = (first: unknown, second: unknown): boolean =>
  typeof first === "string" && typeof second === "string"
    ? first.trim() === second.trim()
    : isDeepStrictEqual(first, second);

/** Each field of two objects, by its path, and whether they agree on it. None for other answers. */
export function fieldsOf(first: unknown, second: unknown, path = ""): [field: string, agrees: boolean][] {
  if (!isObject(first) || !isObject(second)) return path ? [[path, isEqual(first, second)]] : [];
  return [...new Set([...Object.keys(first), ...Object.keys(second)])].flatMap((key) =>
    fieldsOf(first[key], second[key], path ? `${path}.${key}` : key),
  );
}
