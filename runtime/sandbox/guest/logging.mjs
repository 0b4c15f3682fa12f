import { send } from "./bridge.mjs";
import { currentScope } from "./scope.mjs";
import { show } from "./values.mjs";

const MAX_LINES = 10_000;
const MAX_LINE_LENGTH = 4000;
let lines = 0;

/** @param {"info" | "warn" | "error"} level */
const logger =
  (level) =>
  (/** @type {unknown[]} */ ...parts) => {
    if (++lines > MAX_LINES + 1) return;
    const { workflow } = currentScope();
    if (lines > MAX_LINES) {
      send({
        type: "log",
        workflow,
        level: "warn",
        message: `The log is full at ${MAX_LINES} lines. The rest is dropped.`,
      });
      return;
    }
    const text = parts.map(show).join(" ");
    const message = text.length > MAX_LINE_LENGTH ? `${text.slice(0, MAX_LINE_LENGTH)}…` : text;
    send({ type: "log", workflow, level, message });
  };

export const log = logger("info");
export const scriptConsole = {
  log,
  info: log,
  debug: log,
  dir: log,
  table: log,
  trace: log,
  group: log,
  groupEnd() {},
  time() {},
  timeEnd() {},
  assert: (/** @type {unknown} */ holds, /** @type {unknown[]} */ ...parts) =>
    holds ? undefined : logger("error")("Assertion failed", ...parts),
  warn: logger("warn"),
  error: logger("error"),
};
