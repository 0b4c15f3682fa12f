import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Widget } from "../ui/widget.ts";
import { headlessIo } from "./io/headless.ts";
import { interactiveIo } from "./io/interactive.ts";
import type { PiIo } from "./io/io.ts";

/** One session of pi. Every part throws once pi has replaced it. */
export interface Binding {
  pi: ExtensionAPI;
  ctx: ExtensionContext;
  io: PiIo;
}

export function bind(pi: ExtensionAPI, ctx: ExtensionContext, widget: Widget): Binding {
  return { pi, ctx, io: ctx.hasUI ? interactiveIo(pi, ctx, widget) : headlessIo(pi, ctx) };
}
