// The attempts of one agent host, and the messages that start and steer them.
import { failureOf } from "../../common/errors.ts";
import { lazy } from "../../common/lazy.ts";
import type { BatchOrder } from "../batch-protocol.ts";
import { type AttemptEvent, type AttemptSpec, hasNoAgent } from "../executor.ts";
import type { FromAgentHost, ToAgentHost } from "../host-protocol.ts";
import { CommandAttempt } from "../shell/command.ts";
import { HostedAttempt } from "./attempt.ts";
import { RelayClient } from "./relay-client.ts";
import { RepeatAttempt } from "./repeat.ts";
import type { SharedServices } from "./services.ts";
import { ownSessions } from "./session.ts";

const loadBatchOrders = lazy(() => import("./batch-orders.ts"));

function batchAttempt(
  spec: AttemptSpec & { batch: BatchOrder },
  services: SharedServices,
  emit: (event: AttemptEvent) => void,
) {
  const cancelled = new AbortController();
  return {
    run: () =>
      loadBatchOrders()
        .then(({ endOfOrder }) => endOfOrder(spec, services, cancelled.signal))
        .catch((error) => ({ failure: failureOf(error) }))
        .then((end) => emit({ type: "ended", ...end })),
    obey: () => cancelled.abort(),
  };
}

export function hostAttempts(services: SharedServices, send: (message: FromAgentHost) => void) {
  const attempts = new Map<number, { attempt: Pick<HostedAttempt, "obey">; relay: RelayClient }>();

  function start({ id, spec, relayedModel }: Extract<ToAgentHost, { type: "start" }>): void {
    const relay = new RelayClient(relayedModel, (command) => send({ type: "relay", id, command }));
    const Attempt = spec.repeat ? RepeatAttempt : hasNoAgent(spec) ? CommandAttempt : HostedAttempt;
    const emit = (event: AttemptEvent) => send({ ...event, id });
    const attempt = spec.batch
      ? batchAttempt({ ...spec, batch: spec.batch }, services, emit)
      : new Attempt(spec, ownSessions({ ...services, relay }), emit);
    attempts.set(id, { attempt, relay });
    void attempt.run().finally(() => attempts.delete(id));
  }

  function receive(message: ToAgentHost): void {
    if (message.type === "api_key") {
      services.ready = services.models.setRuntimeApiKey(message.provider, message.key);
    } else if (message.type === "start") {
      start(message);
    } else {
      const hosted = attempts.get(message.id);
      if (!hosted) return;
      if (message.type === "use_relay") hosted.relay.model = message.model;
      else if (message.type === "relay") hosted.relay.receive(message.event);
      else hosted.attempt.obey(message);
    }
  }

  function cancelAll(): void {
    for (const { attempt } of attempts.values()) attempt.obey({ type: "cancel" });
  }

  return { receive, cancelAll };
}
