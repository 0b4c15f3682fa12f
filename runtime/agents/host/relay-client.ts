import type { Api, Model } from "@earendil-works/pi-ai";
import type { RelayCommand, RelayEvent } from "../host-protocol.ts";
import { exchange } from "./exchange.ts";
import { completedOptions } from "./pi-workarounds.ts";

/** One attempt's way to its provider: directly, or through the user's pi. */
export class RelayClient {
  /** Undefined while the host can reach the attempt's model by itself. */
  model: Model<Api> | undefined;
  receive: (event: RelayEvent) => void = () => {};
  readonly #tell: (command: RelayCommand) => void;

  constructor(model: Model<Api> | undefined, tell: (command: RelayCommand) => void) {
    this.model = model;
    this.#tell = tell;
  }

  readonly exchange: typeof exchange = async (send, request, given) => {
    if (!this.model) return exchange(send, request, given);
    const { signal, onSignOfLife: _onSignOfLife, onContent: _onContent, ...options } = given;
    // Only what JSON keeps will arrive. The credentials are for the user's pi to find.
    const own = { apiKey: undefined, headers: undefined, env: undefined, signal: undefined };
    const requestOptions = { ...(await completedOptions(send, request)), ...own };
    const abort = () => this.#tell({ type: "abort" });
    return new Promise((resolve, reject) => {
      this.receive = (event) => {
        if (event.type !== "exchanged" && event.type !== "failed") return given[event.type]();
        signal.removeEventListener("abort", abort);
        if (event.type === "exchanged") resolve(event.result);
        else reject(new Error(event.message));
      };
      this.#tell({ type: "send", request: [request[0], request[1], requestOptions], options });
      if (signal.aborted) abort();
      else signal.addEventListener("abort", abort);
    });
  };
}
