// URL and URLSearchParams. The worker does the parsing; nothing here reaches a network.
import { ask } from "./bridge.mjs";

/** The URL whose query a set of parameters reads and writes. @type {WeakMap<object, { search: string }>} */
const owners = new WeakMap();

export class ScriptSearchParams {
  /** @param {any} init */
  constructor(init = "") {
    owners.set(this, { search: typeof init === "object" ? "" : String(init) });
    if (typeof init === "object") this.#pairs = Symbol.iterator in init ? [...init] : Object.entries(init);
  }

  /** @returns {[string, string][]} */
  get #pairs() {
    return ask({ parseQuery: owners.get(this)?.search ?? "" });
  }
  set #pairs(pairs) {
    const search = ask({ formatQuery: pairs.map(([name, value]) => [String(name), String(value)]) });
    Object.assign(owners.get(this) ?? {}, { search });
  }

  get size() {
    return this.#pairs.length;
  }
  getAll(/** @type {string} */ name) {
    return this.#pairs.filter(([key]) => key === name).map(([, value]) => value);
  }
  get(/** @type {string} */ name) {
    return this.getAll(name)[0] ?? null;
  }
  has(/** @type {string} */ name) {
    return this.getAll(name).length > 0;
  }
  append(/** @type {string} */ name, /** @type {string} */ value) {
    this.#pairs = [...this.#pairs, [name, value]];
  }
  delete(/** @type {string} */ name) {
    this.#pairs = this.#pairs.filter(([key]) => key !== name);
  }
  set(/** @type {string} */ name, /** @type {string} */ value) {
    const others = this.#pairs.filter(([key]) => key !== name);
    const at = this.#pairs.findIndex(([key]) => key === name);
    this.#pairs = others.toSpliced(at < 0 ? others.length : at, 0, [name, value]);
  }
  sort() {
    this.#pairs = this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b));
  }
  forEach(/** @type {(value: string, name: string) => void} */ visit) {
    for (const [name, value] of this.#pairs) visit(value, name);
  }
  keys() {
    return this.#pairs.map(([name]) => name).values();
  }
  values() {
    return this.#pairs.map(([, value]) => value).values();
  }
  entries() {
    return this.#pairs.values();
  }
  [Symbol.iterator]() {
    return this.entries();
  }
  toString() {
    return ask({ formatQuery: this.#pairs });
  }
}

/** @type {(url: unknown, base?: unknown) => Record<string, string> | null} */
const partsOf = (url, base) => ask({ url: String(url), base: base === undefined ? base : String(base) });

export class ScriptUrl {
  #parts;

  constructor(/** @type {unknown} */ url, /** @type {unknown} */ base) {
    const parts = partsOf(url, base);
    if (!parts) throw new TypeError(`Invalid URL: ${String(url).slice(0, 200)}`);
    this.#parts = parts;
    for (const name of Object.keys(parts)) {
      Object.defineProperty(this, name, {
        get: () => this.#parts[name],
        set: (value) => {
          this.#parts = ask({ url: this.toString(), set: [name, String(value)] });
        },
      });
    }
  }

  static canParse(/** @type {unknown} */ url, /** @type {unknown} */ base) {
    return partsOf(url, base) !== null;
  }
  static parse(/** @type {unknown} */ url, /** @type {unknown} */ base) {
    return ScriptUrl.canParse(url, base) ? new ScriptUrl(url, base) : null;
  }

  get searchParams() {
    const parameters = new ScriptSearchParams();
    owners.set(parameters, /** @type {any} */ (this));
    return parameters;
  }
  toString() {
    return String(this.#parts.href);
  }
  toJSON() {
    return this.toString();
  }
}
