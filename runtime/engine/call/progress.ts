// Where each attempt of a call begins. This is the one place that opens a stored conversation again.
import { type Earlier, ownLinesOf } from "../../agents/turns.ts";
import { addUsage, NO_USAGE, type Usage } from "../../agents/usage.ts";
import { type Failure, messageOf } from "../../common/errors.ts";
import { type Conversation, readConversation } from "../../store/conversations.ts";
import type { PastCall } from "../../store/events.ts";
import type { RunFolder } from "../../store/folder.ts";
import { Transcript } from "./transcript.ts";

export interface Beginning {
  earlier: Earlier | undefined;
  /** A writer's files, if it has changed any. */
  tree: string | undefined;
  /** The replies that it has had, and those of them that count against maxTurns. */
  replies: number;
  turns: number;
  /** What those have cost. */
  usage: Usage;
  /** How many of the person's messages in this run it already holds. */
  steers: number;
  /** It starts over, although the attempt before may have used tools. */
  hasLostTurns: boolean;
}

interface ProgressParts {
  folder: RunFolder;
  callId: string;
  launch: number;
  warn(message: string): void;
  fail(failure: Failure): void;
}

export class Progress {
  readonly #parts: ProgressParts;
  /** The call's own conversation so far. */
  #latest: string | undefined;
  #usage: Usage;
  #steers = 0;
  #start: ConstructorParameters<typeof Transcript>[2] = {};
  #transcript: Transcript | undefined;

  constructor(parts: ProgressParts, unfinished: PastCall["unfinished"]) {
    this.#parts = parts;
    this.#latest = unfinished?.conversation;
    this.#usage = unfinished?.usage ?? NO_USAGE;
  }

  /** Its name, once the agent has replied. */
  get conversation(): string | undefined {
    return this.#transcript && (this.#transcript.replies > 0 || this.#start.goesOn) ? this.#transcript.name : undefined;
  }

  notePaid(usage: Usage): void {
    this.#usage = addUsage(this.#usage, usage);
  }

  /**
   * The call's own stored turns, if it has any. Otherwise the finished conversation `after`, in which its prompt is the
   * next message, or else nothing. Throws if `after` cannot be read.
   */
  async beginning(after: string | undefined): Promise<Beginning> {
    if (this.#transcript?.hasBegun) {
      this.#latest = this.#transcript.name;
      this.#steers += this.#transcript.steers;
    }
    const { hasMarks = false, replies: latest = 0 } = this.#transcript ?? {};
    const mayHaveUsedTools = !hasMarks || latest > 0 || this.#start.goesOn === true;
    this.#transcript = undefined;
    const own = await this.#readOwn();
    if (!own) [this.#latest, this.#usage, this.#steers] = [undefined, NO_USAGE, 0];
    const stored = own ?? (after === undefined ? undefined : await readConversation(this.#parts.folder, after));
    this.#start = { follows: stored?.end, goesOn: own && true };
    const replies = ownLinesOf(own).filter(({ role }) => role === "assistant");
    const ignored = own?.files?.ignored;
    return {
      earlier: stored && { lines: stored.lines, ownFrom: own?.ownFrom ?? stored.lines.length, lostFiles: ignored },
      tree: own?.files?.tree,
      replies: replies.length,
      turns: replies.filter(({ mark }) => mark.purpose === "turn").length,
      usage: this.#usage,
      steers: this.#steers,
      hasLostTurns: !own && mayHaveUsedTools,
    };
  }

  /** For the attempt that has just been given its beginning. */
  openTranscript(attempt: number): Transcript {
    const { folder, fail } = this.#parts;
    this.#transcript = new Transcript(folder, folder.conversationName(this.#parts, attempt), this.#start, fail);
    return this.#transcript;
  }

  /** Undefined if there is nothing to go on from. */
  async #readOwn(): Promise<Conversation | undefined> {
    const { folder, callId, warn } = this.#parts;
    if (this.#latest === undefined) return undefined;
    try {
      const stored = await readConversation(folder, this.#latest);
      if (stored.files && !stored.files.tree) throw new Error("Its files could not be stored.");
      return ownLinesOf(stored).some(({ role }) => role === "assistant") ? stored : undefined;
    } catch (error) {
      warn(`The call ${callId} starts over, as it cannot go on from its stored turns. ${messageOf(error)}`);
      return undefined;
    }
  }
}
