// Attempts that the user's pi must run itself, or through hosts of its own, because they need one of its extensions.
import type { AgentExecutor, AttemptEvent } from "../agents/executor.ts";
import { messageOf } from "../common/errors.ts";
import { headline } from "../common/text.ts";
import type { Route } from "./protocol.ts";
import type { UsersPi } from "./users-pi.ts";

/** One pi, and the attempts that it has. */
class Link {
  isLost = false;
  readonly #pi: UsersPi;
  readonly #listeners = new Map<number, (event: AttemptEvent) => void>();
  readonly #leftovers = new Map<number, PromiseWithResolvers<void>>();
  #lastId = 0;

  constructor(pi: UsersPi) {
    this.#pi = pi;
    pi.onMessage = (message) => {
      if (message.type === "cleared") this.#leftovers.get(message.id)?.resolve();
      if (message.type !== "event") return;
      if (message.hasLeftovers) this.#leftovers.set(message.id, Promise.withResolvers());
      this.#emit(message.id, message.event);
    };
    // A pi that has become a host has no attempts here, and its last words are the pool's to tell.
    const lastWords = () => (this.#listeners.size > 0 ? headline(pi.process.takeStderr().slice(-400), 400) : "");
    const died = (cause: string) => `pi died (${cause}). ${lastWords()}`.trim();
    void pi.greeting
      .then(() => pi.process.exited.then(died), messageOf)
      .then((message) => {
        this.isLost = true;
        for (const { resolve } of this.#leftovers.values()) resolve();
        for (const id of this.#listeners.keys())
          this.#emit(id, { type: "ended", failure: { kind: "host_lost", message } });
      });
  }

  executor(route: Route): AgentExecutor {
    const pi = this.#pi;
    const whenReady = (act: () => void) => void pi.greeting.then(act, () => {});
    return {
      warm: () => whenReady(() => pi.send({ type: "warm", route })),
      start: (spec, onEvent, call) => {
        const id = ++this.#lastId;
        this.#listeners.set(id, onEvent);
        whenReady(() => this.#listeners.has(id) && pi.send({ type: "start", id, route, spec, call }));
        return {
          send: (command) => {
            // A pi that is still booting has spent nothing, and need not be waited for.
            if (command.type === "cancel" && !pi.hasGreeted) queueMicrotask(() => this.#emit(id, { type: "ended" }));
            else whenReady(() => pi.send({ type: "command", id, command }));
          },
          leftovers: () => this.#leftovers.get(id)?.promise,
        };
      },
    };
  }

  #emit(id: number, event: AttemptEvent): void {
    const listener = this.#listeners.get(id);
    if (event.type === "ended") this.#listeners.delete(id);
    listener?.(event);
  }
}

/** Gives the executor for a route. If the pi dies, its attempts are lost, and the next one starts another. */
export function forwardingTo(first: UsersPi, startAnother: () => UsersPi): (route: Route) => AgentExecutor {
  let link = new Link(first);
  return (route) => ({
    warm: () => link.executor(route).warm(),
    start(spec, onEvent, call) {
      try {
        if (link.isLost) link = new Link(startAnother());
      } catch (error) {
        queueMicrotask(() => onEvent({ type: "ended", failure: { kind: "host_lost", message: messageOf(error) } }));
        return { send() {} };
      }
      return link.executor(route).start(spec, onEvent, call);
    },
  });
}
