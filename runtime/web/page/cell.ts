import { useLayoutEffect, useReducer } from "preact/hooks";

/** A value that components show, and that anything may change. */
export class Cell<Value> {
  #value: Value;
  readonly #listeners = new Set<() => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  get value(): Value {
    return this.#value;
  }

  set value(value: Value) {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of [...this.#listeners]) listener();
  }

  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

export function useCell<Value>(cell: Cell<Value>): Value {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const { value } = cell;
  useLayoutEffect(() => {
    if (cell.value !== value) redraw();
    return cell.onChange(redraw);
  }, [cell]);
  return value;
}
