// Views for components: each is read when it is first shown, and again when the server says that it may have changed.
import { useEffect } from "preact/hooks";
import type { RunViews } from "../run-views.ts";
import { Cell, useCell } from "./cell.ts";
import { connection, embedded, type Refusal, request, stamps } from "./connection.ts";

const MAX_KEPT = 40;

export interface Loaded<View> {
  view?: View | undefined;
  error?: string | undefined;
  /** When it came. */
  at: number;
}

interface Options<View> {
  /** What it depends on, if not on all that the screen shows. */
  stamp?: string | number | undefined;
  /** For a view that can come as its difference from the one before. */
  update?: { pathAfter(before: View): string; merge(before: View, next: View): View };
}

class Source<View> extends Cell<Loaded<View>> {
  readonly #path: string;
  #wanted: unknown;
  #read: unknown;
  #isReading = false;

  constructor(path: string) {
    const view = embedded?.[path] as View | undefined;
    super({ view, error: embedded && !view ? "The report does not hold this." : undefined, at: Date.now() });
    this.#path = path;
  }

  /** One request at a time. What is on screen stays until its successor has come. */
  async refresh(stamp: unknown, update: Options<View>["update"]): Promise<void> {
    this.#wanted = stamp;
    if (this.#isReading || embedded) return;
    this.#isReading = true;
    while (this.#read !== this.#wanted) {
      const [wanted, before] = [this.#wanted, this.value];
      try {
        const next = await request<View>(`/api/${this.#path}${(before.view && update?.pathAfter(before.view)) ?? ""}`);
        if (this.value !== before) continue;
        this.value = { view: before.view && update ? update.merge(before.view, next) : next, at: Date.now() };
      } catch (error) {
        if ((error as Refusal).isPassing) break;
        this.value = { error: (error as Refusal).message, at: Date.now() };
      }
      this.#read = wanted;
    }
    // Whoever shows it next tries again.
    if (this.value.error) this.#read = undefined;
    this.#isReading = false;
  }
}

/** The least recently shown comes first. */
const sources = new Map<string, Source<unknown>>();

export function sourceOf<View>(path: string): Source<View> {
  const source = sources.get(path) ?? new Source(path);
  sources.delete(path);
  sources.set(path, source);
  for (const stale of [...sources.keys()].slice(0, -MAX_KEPT)) sources.delete(stale);
  return source as Source<View>;
}

export function useView<View>(path: string, { stamp, update }: Options<View> = {}): Loaded<View> {
  const source = sourceOf<View>(path);
  const [latest, line] = [useCell(stamps), useCell(connection)];
  const wanted = stamp ?? latest?.page;
  useEffect(() => {
    if (wanted !== undefined) void source.refresh(wanted, update);
  }, [source, wanted, line]);
  return useCell(source);
}

export const useRunView = <Name extends keyof RunViews>(
  runId: string,
  name: Name,
  { item, ...options }: Options<RunViews[Name]> & { item?: string } = {},
) => useView<RunViews[Name]>(["runs", runId, name, ...(item ? [item] : [])].join("/"), options);
