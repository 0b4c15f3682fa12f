import { lazy } from "../common/lazy.ts";
import type { Command } from "./command.ts";

export const loadDeferred = lazy(() => import("./deferred-bodies.ts"));

type BodyName = keyof Awaited<ReturnType<typeof loadDeferred>>;

/** A command's body that is loaded when it first runs. */
export const deferred =
  (name: BodyName): Command["run"] =>
  async (line, session) =>
    (await loadDeferred())[name](line, session);
