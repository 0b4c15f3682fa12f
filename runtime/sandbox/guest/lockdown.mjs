// Takes away what would make a replay differ, and every way to run text as code.

const refuse = (/** @type {string} */ what, /** @type {string} */ value) => () => {
  throw new Error(`${what} is not available, as a resumed run must repeat exactly. Pass ${value} in args.`);
};

function removeCodeEvaluation() {
  function noCode() {
    throw new TypeError("A workflow cannot run text as code");
  }
  for (const sample of [() => {}, async () => {}, function* () {}, async function* () {}]) {
    Object.defineProperty(Object.getPrototypeOf(sample), "constructor", { value: noCode });
  }
  for (const name of ["eval", "Function", "WeakRef", "FinalizationRegistry", "SharedArrayBuffer", "Atomics"]) {
    Reflect.deleteProperty(globalThis, name);
  }
}

function removeClockAndChance() {
  Math.random = refuse("Math.random()", "a seed or the random values");
  Date.now = refuse("Date.now()", "the time");
  const guarded = new Proxy(Date, {
    apply: refuse("Date()", "the time"),
    construct: (target, parts, newTarget) =>
      parts.length === 0
        ? refuse("new Date() without arguments", "the time")()
        : Reflect.construct(target, parts, newTarget),
  });
  Date.prototype.constructor = guarded;
  globalThis.Date = guarded;
}

export function lockDown() {
  removeCodeEvaluation();
  removeClockAndChance();
}
