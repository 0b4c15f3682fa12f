// Pure functions that QuickJS lacks, done by the worker so that they agree with the standards.
/** @import { Question } from "./protocol.ts" */

/** Never the machine's own: a resumed run must repeat exactly, wherever it goes on. */
const LOCALE = "en-US";
const MAX_FORMATTERS = 100;
/** Making one takes far longer than using it, and a sort asks at each comparison. @type {Map<string, any>} */
const formatters = new Map();

const PARTS = /** @type {const} */ ([
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
]);

/** @param {Extract<Question, { format: string }>} question */
function localeTextOf({ format, isDate, number, locales = LOCALE, options }) {
  if (!isDate) return Number(number).toLocaleString(locales, options);
  const date = new Date(Number(number));
  if (format === "toLocaleDateString") return date.toLocaleDateString(locales, options);
  return format === "toLocaleTimeString"
    ? date.toLocaleTimeString(locales, options)
    : date.toLocaleString(locales, options);
}

/** @param {Extract<Question, { intl: string }>} question */
function intlAnswerTo({ intl, method, values, locales = LOCALE, options }) {
  const key = JSON.stringify([intl, locales, options]);
  if (formatters.size >= MAX_FORMATTERS) formatters.clear();
  const formatter = formatters.get(key) ?? new (Reflect.get(Intl, intl))([locales, LOCALE].flat(), options);
  formatters.set(key, formatter);
  const result = formatter[method](...values);
  // Each segment would carry the whole text.
  return method === "segment" ? Array.from(result, ({ input: _whole, ...segment }) => segment) : (result ?? null);
}

/**
 * An invalid URL gives null.
 * @param {Question} question
 */
export function answer(question) {
  if ("compare" in question) {
    const { compare, locales = LOCALE, options } = question;
    if (!options) return compare[0].localeCompare(compare[1], locales);
    return intlAnswerTo({ intl: "Collator", method: "compare", values: compare, locales, options });
  }
  if ("intl" in question) return intlAnswerTo(question);
  if ("format" in question) return localeTextOf(question);
  if ("parseQuery" in question) return [...new URLSearchParams(question.parseQuery)];
  if ("formatQuery" in question) return new URLSearchParams(question.formatQuery).toString();
  const url = URL.parse(question.url, question.base);
  if (!url) return null;
  if (question.set && PARTS.some((part) => part === question.set?.[0])) Reflect.set(url, ...question.set);
  return Object.fromEntries(PARTS.map((part) => [part, url[part]]));
}
