// A short time limit can run out while the machine stalls. So a test sets a long one, and skips that time.

/** The engine's own timers are all shorter than half of this, or longer than all of it. */
export const LIMIT_MS = 100_000;

/** Call it before the limits are set. Gives the function that lets LIMIT_MS pass for them, and for no other timer. */
export function skippableTime(t: { after(cleanUp: () => unknown): void }): () => void {
  const real = { setTimeout, clearTimeout };
  const realNow = performance.now.bind(performance);
  const pending = new Map<unknown, () => void>();
  let skippedMs = 0;
  performance.now = () => realNow() + skippedMs;
  Object.assign(globalThis, {
    setTimeout(ring: () => void, ms: number, ...rest: []) {
      const timer = real.setTimeout(ring, ms, ...rest);
      if (ms > LIMIT_MS / 2 && ms <= LIMIT_MS) pending.set(timer, ring);
      return timer;
    },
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
    skippedMs += LIMIT_MS;
    for (const [timer, ring] of [...pending]) {
      clearTimeout(timer as NodeJS.Timeout);
      ring();
    }
  };
}
