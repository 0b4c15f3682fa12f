// Pure functions that QuickJS lacks, done by the worker so that they agree with the standards.
/** @import { Question } from "./protocol.ts" */

/** Never the machine's own: a resumed run must repeat exactly, wherever it goes on. */
const LOCALE = "en-US";
const TIME_ZONE = "UTC";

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
  const zoned = { timeZone: TIME_ZONE, ...options };
  if (format === "toLocaleDateString") return date.toLocaleDateString(locales, zoned);
  return format === "toLocaleTimeString"
    ? date.toLocaleTimeString(locales, zoned)
    : date.toLocaleString(locales, zoned);
}

/**
 * An invalid URL gives null.
 * @param {Question} question
 */
export function answer(question) {
  if ("compare" in question) {
    const { compare, locales = LOCALE, options } = question;
    return compare[0].localeCompare(compare[1], locales, options);
  }
  if ("format" in question) return localeTextOf(question);
  if ("parseQuery" in question) return [...new URLSearchParams(question.parseQuery)];
  if ("formatQuery" in question) return new URLSearchParams(question.formatQuery).toString();
  const url = URL.parse(question.url, question.base);
  if (!url) return null;
  if (question.set && PARTS.some((part) => part === question.set?.[0])) Reflect.set(url, ...question.set);
  return Object.fromEntries(PARTS.map((part) => [part, url[part]]));
}
