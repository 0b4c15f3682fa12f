// What the provider has seen and billed.
import { hash } from "node:crypto";
import { type ModelRequest, NO_TOKENS, type Outcome, type Tokens } from "./script.ts";

export class Traffic {
  served = 0;
  refused = 0;
  broken = 0;
  aborted = 0;
  /** Replies served whole to a conversation that had had one. Two calls with the same prompt count too. */
  repeats = 0;
  /** When each request came. */
  readonly arrivals: number[] = [];
  /** Billed from the moment that a reply begins, for as far as it got. */
  readonly tokens = { ...NO_TOKENS };
  dollars = 0;
  readonly #answered = new Set<string>();

  get requests(): number {
    return this.arrivals.length;
  }

  bill(request: ModelRequest, tokens: Partial<Tokens>, prices: Tokens): void {
    const share = request.tier === "flex" || request.tier === "batch" ? 0.5 : 1;
    for (const [kind, count] of Object.entries(tokens) as [keyof Tokens, number][]) {
      request.billed[kind] += count;
      this.tokens[kind] += count;
      this.dollars += (count * prices[kind] * share) / 1e6;
    }
  }

  /** Only a request's first outcome counts. */
  end(request: ModelRequest, outcome: Outcome): void {
    if (request.outcome) return;
    request.outcome = outcome;
    this[outcome]++;
    if (outcome !== "served") return;
    // The system prompt names the working folder, which a second try may not share.
    const said = request.messages.filter(({ role }) => role !== "system" && role !== "developer");
    const key = hash("sha1", JSON.stringify([request.api, request.model, said]));
    if (this.#answered.has(key)) this.repeats++;
    this.#answered.add(key);
  }
}
