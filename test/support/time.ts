// A short time limit can run out while the machine stalls. So a test sets a long one, and skips that time.

export const LIMIT_MS = 100_000;
const STEP_MS = 1000;

/** Call it before the limits are set. Gives the function that lets `limitMs` pass for them, and for no other timer. */
export function skippableTime(t: { after(cleanUp: () => unknown): void }, limitMs = LIMIT_MS): () => void {
  const real = { setTimeout, clearTimeout };
  const realNow = performance.now.bind(performance);
  const pending = new Map<unknown, () => void>();
  let skippedMs = 0;
  performance.now = () => realNow() + skippedMs;
  Object.assign(globalThis, {
    // The proxy keeps what `promisify` reads from the function.
    setTimeout: new Proxy(setTimeout, {
      apply(set, _this, [ring, ms, ...rest]) {
        // RunClock's timers are known by their function.
        if (ring.name !== "endStep") return set(ring, ms, ...rest);
        const endStep = () => {
          clearTimeout(timer);
          ring();
        };
        const timer = set(endStep, ms);
        pending.set(timer, endStep);
        return timer;
      },
    }),
    clearTimeout(timer: NodeJS.Timeout) {
      pending.delete(timer);
      real.clearTimeout(timer);
    },
  });
  t.after(() => {
    Object.assign(globalThis, real);
    Reflect.deleteProperty(performance, "now");
  });
  return () => {
    for (let ms = 0; ms < limitMs; ms += STEP_MS) {
      skippedMs += STEP_MS;
      for (const [timer, endStep] of [...pending]) if (pending.has(timer)) endStep();
    }
  };
}
