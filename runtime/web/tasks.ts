// The commands that pages have under way. Their questions and progress are the server's, so a reload loses none.
import { randomUUID } from "node:crypto";
import type { Io, Reply } from "../commands/io.ts";
import { Declined, messageOf } from "../common/errors.ts";
import { describeOutcome } from "../ui/summary.ts";
import { askingOnPage, type Prompt } from "./prompts.ts";

export interface Ending {
  status: "done" | "declined" | "failed";
  text: string;
  warnings: string[];
}

/** Something that every open page shows, until it is answered or over. */
export type Notice = { id: string; runId: string } & (
  | { type: "prompt"; prompt: Prompt }
  | { type: "progress"; text: string }
  /** Of a command whose page had gone by then. */
  | { type: "ending"; ending: Ending }
);

const textOf = (reply: Reply | undefined) =>
  !reply ? "The run goes on." : "outcome" in reply ? describeOutcome(reply.outcome).join("\n") : reply.text;

export class Tasks {
  /** It rises with each change to the notices. */
  revision = 0;
  readonly #open = new Map<string, { notice: Notice; settle(choice?: string): void }>();

  readonly #reword: (text: string) => string;

  constructor(reword = (text: string) => text) {
    this.#reword = reword;
  }

  get notices(): Notice[] {
    return [...this.#open.values()].map(({ notice }) => notice);
  }

  /** Answers a prompt, stops what is in progress, or puts an ending away. Another tab may have been first. */
  settle(id: string, choice?: string): void {
    const open = this.#open.get(id);
    this.#remove(id);
    open?.settle(choice);
  }

  close(): void {
    for (const id of [...this.#open.keys()]) this.settle(id);
  }

  #post(notice: Notice, settle: (choice?: string) => void = () => {}): void {
    this.#open.set(notice.id, { notice, settle });
    this.revision++;
  }

  #remove(id: string): void {
    if (this.#open.delete(id)) this.revision++;
  }

  /** Never throws. `requester` aborts if the page that waits for it goes away. */
  async run(runId: string, work: (io: Io) => Promise<Reply | undefined>, requester: AbortSignal): Promise<Ending> {
    const warnings: string[] = [];
    let hasEnded = false;
    const tell = (ending: Ending) => this.#post({ id: randomUUID(), runId, type: "ending", ending });
    // A run that it has launched goes on using this.
    const warn = (text: string) =>
      void (hasEnded
        ? tell({ status: "done", text: "", warnings: [this.#reword(text)] })
        : warnings.push(this.#reword(text)));
    const ending = await work(this.#ioFor(runId, warn)).then(
      (reply): Ending => ({ status: "done", text: this.#reword(textOf(reply)), warnings }),
      (error): Ending => ({
        status: error instanceof Declined ? "declined" : "failed",
        text: this.#reword(messageOf(error)),
        warnings,
      }),
    );
    hasEnded = true;
    if (requester.aborted && ending.status !== "declined") tell(ending);
    return ending;
  }

  #ioFor(runId: string, warn: (text: string) => void): Io {
    const show = (prompt: Prompt, signal?: AbortSignal) =>
      new Promise<string | undefined>((resolve) => {
        if (signal?.aborted) return resolve(undefined);
        const id = randomUUID();
        this.#post(
          { id, runId, type: "prompt", prompt: { ...prompt, notes: prompt.notes?.map(this.#reword) } },
          (choice) => resolve(prompt.choices.find((offered) => offered === choice)),
        );
        signal?.addEventListener("abort", () => this.settle(id));
      });
    const watch: Io["watch"] = async (verify) => {
      const [id, stop] = [randomUUID(), new AbortController()];
      const say = (text: string) => this.#post({ id, runId, type: "progress", text }, () => stop.abort());
      say("Verifying the changes on a copy…");
      await verify({ signal: stop.signal, onStart: (argv) => say(`Verifying: ${argv.join(" ")}`) }).finally(() =>
        this.#remove(id),
      );
    };
    const nothing = async () => undefined;
    return {
      ...askingOnPage(show, warn),
      ...{ isAttended: true, showsLaunches: true, watch, warn, fail: warn, decline: warn },
      ...{ show: nothing, print: nothing, progress: nothing, log: nothing, waitFor: nothing, follow: nothing },
    };
  }
}
