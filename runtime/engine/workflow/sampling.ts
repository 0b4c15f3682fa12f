// --sample: a few items of the script's first wide fan-out run, and all else that is wide waits until a person has seen them.
// A fan-out is a combinator, or a burst: many calls that one scope makes at once, as in Promise.all(items.map(…)).
import { sha256 } from "../../common/hash.ts";
import { count, someOf } from "../../common/text.ts";
import type { Delivery, MessageOf, ScriptMessage } from "../../sandbox/protocol.ts";
import type { RunFolder } from "../../store/folder.ts";
import type { Branches } from "../../workspace/branches.ts";
import { describeSample, forecastFrom } from "../budget/sample.ts";
import type { Calls } from "../call/calls.ts";
import type { Recorder } from "../recorder.ts";

type Request = MessageOf<"agent" | "plain" | "workflow">;

interface SamplingParts {
  size: number;
  /** By an earlier launch. The sample still goes first, so that each call has the files that it had then. */
  isAgreed: boolean;
  isAttended: boolean;
  folder: RunFolder;
  recorder: Recorder;
  branches: Branches | undefined;
  confirm: Calls["confirm"];
}

interface Draw {
  of: number;
  /** The drawn items' own branches. A burst has none. */
  branches: number[];
  /** For those and the branches forked from them, which of the drawn items they work for. */
  items: Map<number, number>;
  agents: Map<number, { callId: string; item: number | undefined; answer?: unknown }>;
  /** Of a burst, the calls that are drawn. */
  chosen: Set<ScriptMessage>;
  /** What is held of this very fan-out. */
  rest: Set<ScriptMessage>;
  results?: unknown[];
  hasThrown?: boolean;
}

/** By position alone, so that another prompt or model draws the same, and a larger sample holds a smaller one. */
function drawn(size: number, total: number): number[] {
  const ranked = Array.from({ length: total }, (_, index) => ({ index, rank: sha256(`sample ${index}`) }));
  const first = ranked.sort((a, b) => (a.rank < b.rank ? -1 : 1)).slice(0, size);
  return first.map(({ index }) => index).sort((a, b) => a - b);
}

const isRequest = (message: ScriptMessage): message is Request => ["agent", "plain", "workflow"].includes(message.type);

export class Sampling {
  readonly #parts: SamplingParts;
  readonly #held: ScriptMessage[] = [];
  /** For each combinator that has been let through, the items that it runs first. */
  readonly #firsts = new Map<number, number[]>();
  #draw: Draw | undefined;
  #isOver = false;

  constructor(parts: SamplingParts) {
    this.#parts = parts;
  }

  get size(): number {
    return this.#parts.size;
  }

  get isHolding(): boolean {
    return this.#held.length > 0;
  }

  /** Those of a turn's messages that may be handled now. */
  admit(messages: ScriptMessage[]): ScriptMessage[] {
    if (this.#isOver) return messages;
    const bursts = Map.groupBy(messages.filter(isRequest), ({ place }) => place.branch);
    return messages.filter((message) => {
      const passes = this.#passes(message, (isRequest(message) && bursts.get(message.place.branch)) || []);
      if (!passes) this.#held.push(message);
      return passes;
    });
  }

  /** The answer to a combinator that has been let through: the items to run first, if not all. */
  firstItemsOf(id: number): number[] | undefined {
    return this.#firsts.get(id);
  }

  noteAgent({ id, place }: MessageOf<"agent">, callId: string): void {
    const draw = this.#draw;
    const item = draw?.items.get(place.branch);
    if (item !== undefined || draw?.branches.length === 0) draw?.agents.set(id, { callId, item });
  }

  noteDelivery(delivery: Delivery): void {
    const agent = this.#draw?.branches.length === 0 && this.#draw.agents.get(delivery.id);
    if (agent) agent.answer = "value" in delivery ? delivery.value : null;
  }

  /** For when the script can do nothing else. Gives what was held, or undefined if the run is to end and wait. */
  async conclude(): Promise<ScriptMessage[] | undefined> {
    const draw = this.#draw as Draw;
    this.#draw = undefined;
    // One that only reads files tells nothing of the job, so the next is drawn from.
    const isSample = draw.agents.size > 0 && !draw.hasThrown;
    const held = this.#held.splice(0);
    if (!isSample)
      return [
        ...held.filter((message) => draw.rest.has(message)),
        ...this.admit(held.filter((message) => !draw.rest.has(message))),
      ];
    this.#isOver = true;
    for (const first of draw.branches) await this.#parts.branches?.join({ first, count: 1 });
    return this.#parts.isAgreed || (await this.#ask(draw)) ? held : undefined;
  }

  warnIfUnused(): void {
    const { size, recorder } = this.#parts;
    if (!this.#isOver)
      recorder.warn(`--sample had no effect: the script gave its agents no more than ${count(size, "item")} at once.`);
  }

  #passes(message: ScriptMessage, burst: Request[]): boolean {
    const { size } = this.#parts;
    const draw = this.#draw;
    if (message.type === "fork") {
      const item = draw?.items.get(message.parent);
      if (item !== undefined) for (let nth = 0; nth < message.count; nth++) draw?.items.set(message.first + nth, item);
    } else if (message.type === "sampled" && draw) {
      Object.assign(draw, { results: message.results, hasThrown: message.hasThrown }).rest.add(message);
      return false;
    } else if (message.type === "sample") {
      if (draw) return draw.items.has(message.parent);
      this.#firsts.set(message.id, drawn(size, message.count));
      this.#begin(
        message.count,
        drawn(size, message.count).map((index) => message.first + index),
      );
    } else if (isRequest(message) && burst.length > size && !draw?.items.has(message.place.branch)) {
      if (draw) return draw.chosen.has(message);
      const chosen = new Set<ScriptMessage>(drawn(size, burst.length).flatMap((index) => burst[index] ?? []));
      Object.assign(this.#begin(burst.length, []), { chosen, rest: new Set(burst) });
      return chosen.has(message);
    }
    return true;
  }

  #begin(of: number, branches: number[]): Draw {
    const items = new Map(branches.map((branch, item) => [branch, item]));
    this.#draw = { of, branches, items, agents: new Map(), chosen: new Set(), rest: new Set() };
    return this.#draw;
  }

  async #ask({ of, agents, results: given }: Draw): Promise<boolean> {
    const { size, isAttended, folder, recorder, confirm } = this.#parts;
    const results = given ?? [...agents.values()].map(({ answer }) => answer ?? null);
    const forecast = forecastFrom({ size, of }, [...agents.values()], recorder.state);
    recorder.commit({ type: "sample_taken", size, of, results: await folder.put(results), forecast });
    const question = [
      `Go on with the other ${count(of - size, "item")}?`,
      ...describeSample({ size, of, results }, forecast),
    ];
    const { changes, failures } = recorder.state;
    if (failures.length > 0) question.push(`Failed: ${someOf(failures.map(({ label }) => label))}`);
    if (changes.byId.size > 0) question.push("To review its changes first, say no. A resume then does the rest.");
    const agrees = isAttended && (await confirm("Go on after the sample?", question.join("\n")));
    if (agrees) recorder.commit({ type: "sample_agreed" });
    return agrees === true;
  }
}
