// A list of any length. Only the rows in view exist, and the whole list is one stop for Tab.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";

const SPARE_ROWS = 8;

/** Which rows of a scrolling element are in view. */
export function useWindow(total: number, rowHeight: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const size = Math.ceil(innerHeight / rowHeight) + 2 * SPARE_ROWS;
  const from = Math.max(0, Math.min(top - SPARE_ROWS, total - size));
  const onScroll = () => setTop(Math.floor((scroller.current?.scrollTop ?? 0) / rowHeight));
  return { scroller, onScroll, indexes: Array.from({ length: Math.min(size, total - from) }, (_, nth) => from + nth) };
}

const STEPS: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

interface RowsProps<Item> {
  label: string;
  items: Item[];
  height: number;
  keyOf(item: Item): string;
  /** The key of the one that is open. It is brought into view. */
  current?: string | undefined;
  /** Whatever in the row can take the focus gets `tabIndex`. */
  children(item: Item, tabIndex: number): ComponentChildren;
}

export function Rows<Item>({ label, items, height, keyOf, current, children }: RowsProps<Item>) {
  const { scroller, onScroll, indexes } = useWindow(items.length, height);
  const [focused, setFocused] = useState(0);
  const active = Math.min(focused, items.length - 1);
  const takesFocus = useRef(false);
  const rowAt = (index: number) => scroller.current?.querySelector(`[aria-posinset="${index + 1}"]`);

  useLayoutEffect(() => {
    const [index, list] = [items.findIndex((item) => keyOf(item) === current), scroller.current];
    if (index < 0 || !list) return;
    takesFocus.current = list.contains(document.activeElement);
    setFocused(index);
    list.scrollTop = Math.min(index * height, Math.max(list.scrollTop, (index + 1) * height - list.clientHeight));
  }, [current]);

  useLayoutEffect(() => {
    if (takesFocus.current) rowAt(active)?.querySelector("a")?.focus();
    takesFocus.current = false;
  }, [active]);

  function onKeyDown(event: KeyboardEvent): void {
    const step = STEPS[event.key];
    if (step === undefined) return;
    event.preventDefault();
    takesFocus.current = true;
    setFocused(Math.max(0, Math.min(items.length - 1, active + step)));
  }

  const drawn = active < 0 || indexes.includes(active) ? indexes : [...indexes, active].sort((a, b) => a - b);
  return (
    <div class="rows" ref={scroller} onScroll={onScroll}>
      <ul aria-label={label} style={{ height: `${items.length * height}px` }} onKeyDown={onKeyDown}>
        {drawn.map((index) => {
          const item = items[index] as Item;
          return (
            <li
              key={keyOf(item)}
              aria-posinset={index + 1}
              aria-setsize={items.length}
              aria-current={keyOf(item) === current || undefined}
              style={{ top: `${index * height}px`, height: `${height}px` }}
            >
              {children(item, index === active ? 0 : -1)}
            </li>
          );
        })}
      </ul>
    </div>
  );
}

/** The key that is `step` places from the current one, or the first. */
export function neighbourOf(keys: string[], current: string | undefined, step: 1 | -1): string | undefined {
  const at = keys.indexOf(current ?? "");
  return at < 0 ? keys[0] : keys[at + step];
}

/** The item that is open: the named one while it is listed. One that was not named stays when the list is sorted anew. */
export function useCurrent(keys: string[], named: string | undefined, first = keys[0]): string | undefined {
  const last = useRef<string>(undefined);
  last.current = [named, last.current].find((key) => key !== undefined && keys.includes(key)) ?? first;
  return last.current;
}
