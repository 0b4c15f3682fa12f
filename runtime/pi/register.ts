// All that pi loads at start-up: names, and the way to the rest. Keep its static imports few and light.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Component } from "@earendil-works/pi-tui";
import { recoverAtStart } from "../commands/startup.ts";
import { lazy } from "../common/lazy.ts";
import type { Launch } from "../ui/cards.ts";
import { WorkflowMode } from "./mode.ts";
import { APPROVE_FLAG, LAUNCH_ENTRY, OWNER_COMMAND, RESULT_MESSAGE } from "./names.ts";
import { isEnabled, noteTrust, placesOf } from "./startup.ts";
import { type Cards, registerTools } from "./tool-definitions.ts";
import type { RunTracker } from "./tracker.ts";
import { commandLine, hasSwallowedWord, keptAcrossReloads, latestSession, requestRedraw } from "./workarounds.ts";

const loadApp = lazy(() => import("./app.ts"));
const loadLocalAgents = lazy(() => import("./local-agents.ts"));
const loadCommands = lazy(() => import("./typed.ts"));
const loadCards = lazy(() => import("../ui/cards.ts"));

/** A tracker that has work waits here between one session's end and the next one's start. */
const parked = keptAcrossReloads<{ tracker?: RunTracker | undefined }>("parked-tracker", () => ({}));

const METHODS = ["ping", "run", "status", "stop"] as const;
const SESSION_WAIT_MS = 5000;

const MISPLACED_FLAG =
  `pi took the word after --${APPROVE_FLAG} as its value, not as a prompt. ` +
  `Put the flag before another one, as in: pi --${APPROVE_FLAG} -p "…"`;

export function register(pi: ExtensionAPI): void {
  const mode = new WorkflowMode(pi);
  const started = Promise.withResolvers<void>();
  let tracker: RunTracker | undefined;
  let sessionContext: ExtensionContext | undefined;
  let cards: Cards | undefined;

  async function open(ctx: ExtensionContext, needsAgents = false) {
    if (needsAgents && !tracker) (await loadLocalAgents()).warmUp(ctx);
    const app = await loadApp();
    tracker ??= new app.RunTracker(pi, ctx);
    return { app, session: app.sessionOf(app.bind(pi, ctx, tracker.widget), tracker, mode) };
  }

  async function openCommands(ctx: ExtensionContext) {
    const commands = await loadCommands();
    return { commands, session: (await open(ctx)).session };
  }
  type Opened = Awaited<ReturnType<typeof openCommands>>;

  /** pi wants a card at once, but most sessions have none. The first is blank for the moment that its code takes to load. */
  function card(draw: (loaded: Cards) => Component): Component {
    if (cards) return draw(cards);
    let drawn: Component | undefined;
    const fillIn = (loaded: Cards) => {
      [cards, drawn] = [loaded, draw(loaded)];
      if (sessionContext) requestRedraw(sessionContext);
    };
    loadCards()
      .then(fillIn)
      .catch(() => {});
    return { render: (width) => drawn?.render(width) ?? [], invalidate: () => drawn?.invalidate() };
  }

  function command(
    name: string,
    description: string,
    act: (opened: Opened, line: string) => unknown,
    completer?: "completeCommand" | "completeRun",
  ) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions: async (typed) => {
        if (!sessionContext || !completer) return null;
        const { commands, session } = await openCommands(sessionContext);
        return commands[completer](typed, session);
      },
      handler: async (line, ctx) => void (await act(await openCommands(ctx), line)),
    });
  }

  async function serve(method: (typeof METHODS)[number], request: object) {
    if (method === "ping") return { version: 1, methods: [...METHODS] };
    // The asker's session_start may come before ours. The wait is bounded, as it may be holding ours up.
    if (!sessionContext) await Promise.race([started.promise, new Promise((go) => setTimeout(go, SESSION_WAIT_MS))]);
    if (!sessionContext) throw new Error("pi has no session. Do not wait for a reply inside session_start.");
    const { app, session } = await open(sessionContext);
    return app.REQUESTS[method](request, session);
  }

  async function warnOfMisplacedFlag(ctx: ExtensionContext) {
    const { io } = (await open(ctx)).session;
    io.warn(MISPLACED_FLAG);
    io.setExitCode(2);
  }

  async function recover(ctx: ExtensionContext) {
    try {
      for (const { text, isGood } of await recoverAtStart(placesOf(ctx)))
        (await open(ctx)).session.io[isGood ? "progress" : "warn"](text);
    } catch {
      // The session has been replaced meanwhile.
    }
  }

  pi.registerFlag(APPROVE_FLAG, { type: "boolean", description: "With no UI, let the model launch workflows unasked" });
  pi.registerMessageRenderer(RESULT_MESSAGE, (...given) => card(({ resultCard }) => resultCard(...given)));
  pi.registerEntryRenderer<Launch>(LAUNCH_ENTRY, ({ data }, _options, theme) => {
    return data && card(({ launchCard }) => launchCard(data, theme));
  });
  command(
    "workflow",
    "Run, check, list and manage workflows",
    ({ commands, session }, line) => commands.runCommand(line, session),
    "completeCommand",
  );
  command(
    "workflows",
    "Watch and steer runs; see past runs, saved workflows, changes and settings",
    ({ commands, session }, line) => commands.inspect(line, session),
    "completeRun",
  );
  command("workflow-setup", "Set what workflow agents may do", ({ commands, session }) =>
    commands.runCommand("setup", session),
  );
  command("workflow-clear", "Clear ended workflow runs from the screen", ({ session }) =>
    session.tracker.widget.clear(),
  );

  for (const method of METHODS) {
    const channel = `workflows:rpc:${method}`;
    pi.events.on(channel, async (given) => {
      const { requestId, ...request }: Record<string, unknown> = { ...(given as object) };
      if (typeof requestId !== "string" && typeof requestId !== "number")
        throw new Error(`A request on ${channel} needs a requestId, a string or a number.`);
      const reply = await serve(method, request).then(
        (data) => ({ success: true, data }),
        (error: Error) => ({ success: false, error: error.message }),
      );
      pi.events.emit(`${channel}:reply:${requestId}`, reply);
    });
  }

  pi.on("session_start", async ({ reason }, ctx) => {
    const isOn = isEnabled(ctx);
    if (reason !== "startup") [tracker, parked.tracker] = [parked.tracker ?? tracker, undefined];
    if (reason !== "startup") latestSession.ctx = ctx;
    sessionContext = ctx;
    noteTrust(ctx);
    tracker?.attach(pi, ctx);
    mode.restore(ctx, isOn);
    started.resolve();
    if (isOn) registerTools(pi, open, card);
    // A detached run's pi has no reader for news.
    if (reason !== "startup" || commandLine().messages[0] === `/${OWNER_COMMAND}`) return;
    if (hasSwallowedWord(APPROVE_FLAG)) await warnOfMisplacedFlag(ctx);
    // A person gets the prompt first.
    if (ctx.mode === "tui") setTimeout(() => recover(ctx), 50).unref();
    else if (ctx.hasUI) void recover(ctx);
    else await recover(ctx);
  });
  pi.on("session_tree", (_event, ctx) => mode.restore(ctx, isEnabled(ctx)));

  pi.on("session_shutdown", async ({ reason }) => {
    sessionContext = undefined;
    if (reason !== "quit" && tracker?.hasWork) parked.tracker = tracker.detach();
    else await tracker?.shutDown();
    tracker = undefined;
  });
}
