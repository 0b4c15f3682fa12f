// Where QuickJS differs from the engine that scripts are written on, and a script would sort or word things otherwise.
import { ask } from "./bridge.mjs";

/** @type {(target: object, name: string, value: unknown) => void} */
export const define = (target, name, value) =>
  void Object.defineProperty(target, name, { value, writable: true, configurable: true });

/** @type {(items: any, map?: (item: unknown, index: number) => unknown) => Promise<unknown[]>} */
async function fromAsync(items, map = (/** @type {unknown} */ item) => item) {
  const list = [];
  for await (const item of items[Symbol.asyncIterator] ? items : Array.from(items)) {
    list.push(await map(item, list.length));
  }
  return list;
}

export function addStandardBehaviour() {
  /** @type {(this: string, other: unknown, locales?: string, options?: object) => number} */
  function localeCompare(other, locales, options) {
    return ask({ compare: [String(this), String(other)], locales, options });
  }
  define(String.prototype, "localeCompare", localeCompare);

  for (const [type, format] of /** @type {const} */ ([
    [Number, "toLocaleString"],
    [Date, "toLocaleString"],
    [Date, "toLocaleDateString"],
    [Date, "toLocaleTimeString"],
  ])) {
    /** @type {(this: number | Date, locales?: string, options?: object) => string} */
    function toLocaleText(locales, options) {
      return ask({ format, isDate: type !== Number, number: String(Number(this)), locales, options });
    }
    define(type.prototype, format, toLocaleText);
  }
  define(Array, "fromAsync", fromAsync);
  define(Error, "captureStackTrace", () => {});

  // QuickJS's own throws if the source has no `return`, as in `const [first] = map.keys().filter(isOpen)`.
  const helpers = Object.getPrototypeOf([].values().drop(0));
  const close = helpers.return;
  /** @type {(this: unknown) => unknown} */
  function closeAny() {
    try {
      return close.call(this);
    } catch (error) {
      if (String(error) !== "TypeError: not a function") throw error;
      return { value: undefined, done: true };
    }
  }
  define(helpers, "return", closeAny);
}
