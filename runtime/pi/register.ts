// All that pi loads at start-up: names, and the way to the rest. Keep its static imports few and light.
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { lazy } from "../../policy/support/lazy.ts";
import { HOST_MARK } from "../agents/host-protocol.ts";
import { renderResultCard } from "../ui/cards.ts";
import type { Desk } from "./desk.ts";
import { APPROVE_FLAG, RESULT_MESSAGE } from "./names.ts";
import { isEnabled, tidyUp } from "./startup.ts";
import { registerTools } from "./tool-definitions.ts";
import { compileOnce } from "./warm-up.ts";

const loadApp = lazy(() => import("./app.ts"));
const loadHost = lazy(() => import("../agents/host/extension.ts"));

/** Only globalThis outlives /reload. A desk waits here between one session's end and the next one's start. */
const PARKED = Symbol.for("pi-workflow-runtime.parked");
const globals = globalThis as { [PARKED]?: Desk | undefined };

export function register(pi: ExtensionAPI): void {
  if (process.env[HOST_MARK]) return;
  let desk: Desk | undefined;
  let sessionContext: ExtensionContext | undefined;

  async function open(ctx: ExtensionContext) {
    const app = await loadApp();
    desk ??= new app.Desk({ pi, ctx });
    return { app, session: { pi, ctx, desk } };
  }

  pi.registerFlag(APPROVE_FLAG, { type: "boolean", description: "With no UI, let the model launch workflows unasked" });
  pi.registerMessageRenderer(RESULT_MESSAGE, renderResultCard);
  pi.registerCommand("workflow", {
    description: "Run, check, list and manage workflows",
    getArgumentCompletions: async (typed) => {
      if (!sessionContext) return null;
      const { app, session } = await open(sessionContext);
      return app.completeCommand(typed, session);
    },
    handler: async (line, ctx) => {
      const { app, session } = await open(ctx);
      await app.runCommand(line, session);
    },
  });

  pi.on("session_start", async ({ reason }, ctx) => {
    sessionContext = ctx;
    if (isEnabled(ctx)) {
      registerTools(pi, open);
      if (ctx.hasUI) await compileOnce(() => Promise.all([loadApp(), loadHost()]));
    }
    if (reason === "startup") return tidyUp(ctx);
    [desk, globals[PARKED]] = [globals[PARKED] ?? desk, undefined];
    desk?.attach({ pi, ctx });
  });

  pi.on("session_shutdown", async ({ reason }) => {
    sessionContext = undefined;
    if (reason !== "quit" && desk?.hasWork) globals[PARKED] = desk.detach();
    else await desk?.shutDown();
    desk = undefined;
  });
}
