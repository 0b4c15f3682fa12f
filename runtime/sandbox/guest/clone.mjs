/** @type {(value: any, copies: Map<unknown, unknown>) => any} */
function copyOf(value, copies) {
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    const what = value instanceof Promise ? "promise" : typeof value;
    throw Object.assign(new Error(`A ${what} cannot be cloned`), { name: "DataCloneError" });
  }
  if (typeof value !== "object" || value === null) return value;
  if (copies.has(value)) return copies.get(value);
  const copy = shellOf(value);
  copies.set(value, copy);
  if (value instanceof Map) for (const [key, part] of value) copy.set(copyOf(key, copies), copyOf(part, copies));
  else if (value instanceof Set) for (const part of value) copy.add(copyOf(part, copies));
  else if (!ArrayBuffer.isView(value)) {
    for (const [key, part] of Object.entries(value)) {
      // Not assigned, which would treat a "__proto__" key as the prototype.
      const property = { value: copyOf(part, copies), writable: true, enumerable: true, configurable: true };
      Object.defineProperty(copy, key, property);
    }
  }
  return copy;
}

/** @type {(value: any) => any} */
function shellOf(value) {
  if (Array.isArray(value)) return new Array(value.length);
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value);
  if (value instanceof Error) return Object.assign(new Error(value.message), { name: value.name });
  return value instanceof ArrayBuffer || ArrayBuffer.isView(value) ? /** @type {any} */ (value).slice(0) : {};
}

export const cloneValue = (/** @type {unknown} */ value) => copyOf(value, new Map());
