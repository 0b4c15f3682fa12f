// The conversations that a script has named with `as`, for its calls to go on `from`.
// A name means the latest call that took it before the fork was made, so no fork can wait for itself.
import { type Failure, WorkflowError } from "../../common/errors.ts";
import { clip, didYouMean, headline } from "../../common/text.ts";

/** How a call has ended, for its forks. */
export type SourceEnd =
  | { failure: Failure }
  | {
      conversation: string;
      /** The files that it left, if they are not those that it was called with. */
      files?: { tree: string; isApart: boolean } | undefined;
    };

/** What a fork has of its source. */
export interface Fork {
  identity: string;
  end: Promise<SourceEnd>;
}

/** A follow-up forks the call's own conversation. It starts from the same files as before, so it makes one change. */
export function forkOfItself(conversation: string, source: Fork | undefined): Fork {
  const end = Promise.resolve(source?.end).then((began) =>
    began && "failure" in began ? began : { conversation, files: began?.files },
  );
  return { identity: conversation, end };
}

export class Source {
  readonly name: string;
  /** Set once its call is in the journal. */
  callId = "";
  /** The run and the call that gave its answer, or will. A fork's fingerprint has it, so it replays only if this did. */
  identity = "";
  isLive = true;
  isDelivered = false;
  hasFailed = false;
  /** The tree that it was called with. */
  #tree: string | undefined;
  readonly #ended = Promise.withResolvers<SourceEnd>();

  constructor(name: string) {
    this.name = name;
  }

  begin(identity: string, tree: string | undefined, isLive: boolean): void {
    this.identity = identity;
    this.#tree = tree;
    this.isLive = isLive;
  }

  end(end: SourceEnd): void {
    this.hasFailed = "failure" in end;
    this.#ended.resolve(end);
  }

  /** `tree` is what it left, if it changed files. */
  async endAs(
    { spec, source }: { spec: { isIsolated: boolean }; source?: Fork | undefined },
    { conversation, failure }: { conversation?: string | undefined; failure?: Failure | undefined },
    tree: string | undefined,
  ): Promise<void> {
    if (failure || conversation === undefined)
      return this.end({ failure: failure ?? { kind: "internal", message: "Its conversation was not stored." } });
    const began = await source?.end;
    const given = began && "files" in began ? began.files : undefined;
    const isApart = spec.isIsolated || given?.isApart === true;
    this.end({ conversation, files: tree === undefined ? given : { tree, isApart } });
  }

  /** What a fork that is called now, with this tree, will begin with. */
  async forkWith(tree: string | undefined): Promise<SourceEnd> {
    const mayHaveItsChange = this.isDelivered && tree !== this.#tree;
    const end = await this.#ended.promise;
    if ("failure" in end) {
      const message = `It goes on from "${this.name}" (${this.callId}), which failed: ${headline(end.failure.message, 300)}`;
      return { failure: { kind: "source_failed", message } };
    }
    // The agent remembers its edits, so it has to find them.
    return mayHaveItsChange && !end.files?.isApart ? { conversation: end.conversation } : end;
  }
}

/** One script's names. A child has its own. */
export class Names {
  readonly #sources = new Map<string, Source>();

  find(name: string): Source {
    const source = this.#sources.get(name);
    if (source) return source;
    const hint = didYouMean(name, [...this.#sources.keys()].slice(-2000));
    throw new WorkflowError(
      "invalid_call",
      `from: no earlier call of this script has as: "${clip(name, 100)}".${hint}`,
    );
  }

  /** Two items of a pipeline that took one name would each fork whichever came last. */
  take(name: string, from: string | undefined): Source {
    const holder = this.#sources.get(name);
    if (holder && from !== name && !(holder.hasFailed && holder.isDelivered)) {
      const fix = "Give each conversation a name of its own, or add the same name as from to continue it.";
      throw new WorkflowError("invalid_call", `as: "${clip(name, 100)}" already names ${holder.callId}. ${fix}`);
    }
    const source = new Source(name);
    this.#sources.set(name, source);
    return source;
  }
}
