// RegExp.$1 to RegExp.$9, which would otherwise be undefined without a word.
import { define } from "./standard.mjs";

const { exec } = RegExp.prototype;
/** @type {RegExpExecArray | undefined} */
let last;

/** @type {(this: RegExp, text: string) => RegExpExecArray | null} */
function execAndKeep(text) {
  const match = exec.call(this, text);
  last = match ?? last;
  return match;
}

define(RegExp.prototype, "exec", execAndKeep);
for (let group = 1; group <= 9; group++) Object.defineProperty(RegExp, `$${group}`, { get: () => last?.[group] ?? "" });
