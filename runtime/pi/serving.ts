// Loaded only into the pi that the command line, MCP or the library starts. It tells of the user's models, and then
// serves the run's agents.
import { type ExtensionAPI, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import type { AgentExecutor, Attempt } from "../agents/executor.ts";
import { prepareToHost } from "../agents/host/extension.ts";
import { batched } from "../agents/host-protocol.ts";
import { failureOf } from "../common/errors.ts";
import { lazy } from "../common/lazy.ts";
import { type FromUsersPi, type Route, SERVE_COMMAND, type ToUsersPi, unwrap, wrap } from "../standalone/protocol.ts";
import { agentHostLaunchOf } from "./agent-host-launch.ts";
import { factsOf } from "./facts.ts";
import { ProviderHooks } from "./provider-hooks.ts";
import { noteTrust } from "./startup.ts";
import { whyNoSubagents } from "./subagents/contract.ts";

const loadLocalAgents = lazy(() => import("./local-agents.ts"));
const loadSubagents = lazy(() => import("./subagents/executor.ts"));

const tell = batched<FromUsersPi>((messages) => process.connected && process.send?.(wrap(messages), () => {}));

function greet(pi: ExtensionAPI, ctx: ExtensionContext): void {
  noteTrust(ctx);
  const facts = factsOf(pi, ctx, ctx.cwd);
  const registered = ctx.modelRegistry.getRegisteredProviderIds();
  tell({
    type: "greeting",
    facts,
    // An extension may have put a key into the environment.
    launch: { ...agentHostLaunchOf(ctx, facts.places), execPath: process.execPath, env: process.env },
    isIndispensable:
      facts.available.some(({ provider }) => registered.includes(provider)) || new ProviderHooks(ctx).exist,
    noSubagents: whyNoSubagents(facts.places),
  });
}

/** Runs attempts as this pi would those of a run of its own. */
function forwarder(ctx: ExtensionContext) {
  const executors = new Map<string, AgentExecutor>();
  const attempts = new Map<number, Attempt>();
  let hasHosts = false;

  async function open(route: Route): Promise<AgentExecutor> {
    if (route.type === "subagents") return new (await loadSubagents()).SubagentsExecutor(route.runId, getAgentDir());
    hasHosts = true;
    return (await loadLocalAgents()).localExecutorOf(ctx, route);
  }

  async function obey(message: Exclude<ToUsersPi, { type: "host" }>): Promise<void> {
    if (message.type === "command") return attempts.get(message.id)?.send(message.command);
    const key = JSON.stringify(message.route);
    const executor = executors.get(key) ?? (await open(message.route));
    executors.set(key, executor);
    if (message.type === "warm") return executor.warm();
    const { id, spec, call } = message;
    const attempt = executor.start(
      spec,
      (event) => {
        if (event.type !== "ended") return tell({ type: "event", id, event });
        const leftovers = attempt.leftovers?.();
        attempts.delete(id);
        tell({ type: "event", id, event, hasLeftovers: leftovers !== undefined });
        void leftovers?.then(() => tell({ type: "cleared", id }));
      },
      call,
    );
    attempts.set(id, attempt);
  }

  return { obey, close: async () => void (hasHosts && (await (await loadLocalAgents()).shared().pool.stopIdle())) };
}

export default function serving(pi: ExtensionAPI): void {
  const host = prepareToHost(pi);
  pi.registerCommand(SERVE_COMMAND, {
    async handler(_line, ctx) {
      if (!process.connected) return;
      const forward = forwarder(ctx);
      pi.on("session_shutdown", forward.close);
      let queue: Promise<void> = Promise.resolve();
      process.on("message", (received) => {
        for (const message of unwrap<ToUsersPi>(received))
          queue = queue.then(() => (message.type === "host" ? host(ctx.cwd) : forward.obey(message)));
        // The other side then sees its attempts lost, and tries them again.
        queue.catch((error) => {
          console.error(error);
          process.exit(1);
        });
      });
      try {
        greet(pi, ctx);
      } catch (error) {
        tell({ type: "refused", failure: failureOf(error) });
      }
      await new Promise((leave) => process.once("disconnect", leave));
    },
  });
}
