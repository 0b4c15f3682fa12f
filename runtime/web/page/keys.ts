// Single keys. They rest while the reader types, or a dialog is open.
import { useLayoutEffect, useRef } from "preact/hooks";

export type Keys = Record<string, [what: string, act: () => unknown] | false | undefined>;

const mounted = new Set<{ current: Keys }>();

const keysNow = () =>
  [...mounted].flatMap(({ current }) =>
    Object.entries(current).flatMap(([key, bound]) => (bound ? [[key, ...bound] as const] : [])),
  );

export const describeKeys = () => keysNow().map(([key, what]) => [key, what] as const);

addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof Element && event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const act = keysNow().find(([key]) => key === event.key)?.[2];
  if (!act) return;
  event.preventDefault();
  act();
});

export function useKeys(keys: Keys): void {
  const latest = useRef(keys);
  latest.current = keys;
  useLayoutEffect(() => {
    mounted.add(latest);
    return () => void mounted.delete(latest);
  }, []);
}
