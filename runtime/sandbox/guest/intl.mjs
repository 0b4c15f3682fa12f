// Intl's formatters. The worker does their work.
import { ask } from "./bridge.mjs";
import { define } from "./standard.mjs";

const FORMATS = ["format", "formatToParts"];
const METHODS = {
  Collator: ["compare"],
  DateTimeFormat: [...FORMATS, "formatRange"],
  DisplayNames: ["of"],
  ListFormat: FORMATS,
  NumberFormat: [...FORMATS, "formatRange"],
  PluralRules: ["select"],
  RelativeTimeFormat: FORMATS,
  Segmenter: ["segment"],
};

/** Numbers go as text, which every formatter takes, as JSON has no NaN or BigInt. */
function asText(/** @type {any} */ value) {
  if (value instanceof Date) return String(value.getTime());
  return value instanceof Object && Symbol.iterator in value ? [...value] : String(value);
}

/** @type {(intl: string, methods: string[]) => unknown} */
function makerOf(intl, methods) {
  /** Called with or without `new`. @type {(locales?: string, options?: object) => object} */
  function make(locales, options) {
    /** @type {(method: string, ...values: unknown[]) => unknown} */
    const call = (method, ...values) => {
      // With no date it would read the clock, so it gets the same refusal.
      if (intl === "DateTimeFormat" && method.startsWith("format")) values[0] ??= Date.now();
      return ask({ intl, locales, options, method, values: values.slice(0, 2).map(asText) });
    };
    return Object.fromEntries([...methods, "resolvedOptions"].map((method) => [method, call.bind(undefined, method)]));
  }
  return make;
}

const makers = Object.entries(METHODS).map(([intl, methods]) => [intl, makerOf(intl, methods)]);
define(globalThis, "Intl", Object.fromEntries(makers));
