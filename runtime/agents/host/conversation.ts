import type { AssistantMessage, UserMessage } from "@earendil-works/pi-ai";
import type { AgentSession, AgentSessionEvent } from "@earendil-works/pi-coding-agent";
import type { Failure } from "../../common/errors.ts";
import { someOf } from "../../common/text.ts";
import type { AttemptEnd, AttemptSpec, EventOf } from "../executor.ts";
import { ownLinesOf, type Standing } from "../turns.ts";
import { answerIn, textOf } from "./answer-text.ts";
import { describeCut } from "./caps.ts";
import type { ContextWindow } from "./context-window.ts";
import type { ToolTurn } from "./cut-results.ts";
import { LoopDetector, TURNS_THAT_MATTER } from "./loops.ts";
import { runWithNoMessage } from "./pi-workarounds.ts";
import type { StructuredOutput } from "./structured.ts";
import { rereadArguments } from "./tool-arguments.ts";

/** pi has a cut-off tool call made again without end, and each try costs the most that a reply can. */
const MAX_CUTS_IN_A_ROW = 3;
const AS_WRITTEN = { expandPromptTemplates: false };
/** Or the agent's "Noted." would take the place of its answer. */
const ANSWER_AGAIN =
  "Take the next message into account, then give your whole answer again. Only your last one is read.";
/** Models now and then stop with no text, most often after a tool's result. The same request would do so again. */
const GO_ON = "Your reply was empty. Go on with the task, or give your answer.";
const MAX_EMPTY_REPLIES = 2;

const failed = (kind: Failure["kind"], message: string): AttemptEnd => ({ failure: { kind, message } });

/** What is said to an agent, and what its replies come to: an answer, a failure, or a reason to ask again. */
export class Conversation {
  /** How often its gate has failed. */
  gateRounds: number;
  readonly #cancelled: AbortSignal;
  /** As an earlier attempt left it. */
  readonly #earlier: Standing;
  /** For the agent, with the next request that follows its tools. */
  #notice: string | undefined;
  readonly #steers = new WeakMap<object, number>();
  readonly #loops: LoopDetector | undefined;
  #structured: StructuredOutput | undefined;
  #window: ContextWindow | undefined;
  #lastReply: AssistantMessage | undefined;
  #lastText = "";
  /** The last reply called no tool, so compacting now would only cost money. */
  #hasStopped = false;
  /** Until then a summary could only take the place of a prompt that the model has never seen. */
  #hasReplied: boolean;
  /** The next request follows an answer, so it is no turn. */
  #isAskingAgain: boolean;
  #cutsInARow: number;
  /** Its stored reply is judged again, and the session that left for a batch has reported that verdict already. */
  #isRecounting: boolean;
  /** A person's messages, and how many of them the session has been given and the model has replied to. */
  readonly #steering = { texts: [] as string[], given: 0, delivered: 0 };

  constructor({ stopsLoops, earlier, mayBatch }: AttemptSpec, cancelled: AbortSignal) {
    this.#cancelled = cancelled;
    this.#earlier = ownLinesOf(earlier).findLast(({ mark }) => mark.standing)?.mark.standing ?? {};
    this.#loops = stopsLoops ? new LoopDetector() : undefined;
    this.#hasReplied = earlier !== undefined;
    this.#isRecounting = mayBatch === true;
    this.gateRounds = this.#earlier.gateRounds ?? 0;
    this.#cutsInARow = this.#earlier.cutsInARow ?? 0;
    this.#isAskingAgain = this.#earlier.isFeedback ?? false;
    if (earlier?.lostFiles?.length)
      this.#notice = `Your work was interrupted, and these ignored files of yours are gone: ${someOf(earlier.lostFiles, 20)}.`;
  }

  get standing(): Standing {
    return {
      gateRounds: this.gateRounds || undefined,
      triesUsed: this.#structured?.triesUsed || undefined,
      cutsInARow: this.#cutsInARow || undefined,
      isFeedback: this.#isAskingAgain || this.#structured?.owesCorrection || undefined,
    };
  }

  /** How many of a person's messages this one holds. */
  steersIn(message: object): number | undefined {
    return this.#steers.get(message) || undefined;
  }

  answerThrough(structured: StructuredOutput): void {
    this.#structured = structured;
    structured.reopen(this.#earlier.triesUsed);
  }

  /** pi calls a listener before it goes on, so what is done here is in time for the tools and the next request. */
  follow(session: AgentSession, window: ContextWindow, earlierTurns: ToolTurn[]): void {
    this.#window = window;
    for (const { reply, results } of earlierTurns.slice(-TURNS_THAT_MATTER))
      this.#loops?.noteTurn(
        reply,
        results.map(({ message }) => message),
      );
    session.subscribe((event) => this.#watch(event, session));
  }

  steer(text: string): void {
    this.#steering.texts.push(text);
  }

  /** Gives an answer or a failure, or neither if it was cancelled. With no `opening` it goes on from where it is. */
  async ask(session: AgentSession, opening: string | undefined): Promise<AttemptEnd> {
    let message = opening;
    let emptyReplies = 0;
    while (!this.#isSettled && !this.#cancelled.aborted) {
      this.#hasStopped = false;
      await (message === undefined ? runWithNoMessage(session) : session.prompt(message, AS_WRITTEN));
      if (this.#isSettled || this.#cancelled.aborted) break;
      if (this.#lastReply?.stopReason === "error") {
        if (!this.#window?.makeRoomAfter(this.#lastReply)) break;
        message = undefined;
        continue;
      }
      const isEmpty = this.#lastReply?.stopReason === "stop" && !answerIn(this.#lastReply).trim();
      if (isEmpty && !this.#structured && !this.#hasSteering && emptyReplies++ < MAX_EMPTY_REPLIES) {
        message = GO_ON;
        this.#isAskingAgain = true;
        continue;
      }
      if (!this.#structured && (this.#verdict(session).answer || !this.#hasSteering)) break;
      message = this.#structured?.rejectProse() ?? ANSWER_AGAIN;
      this.#queueSteering(session);
    }
    return this.#verdict(session);
  }

  /** The answer so far no longer counts. */
  askAgain(session: AgentSession, message: string): Promise<AttemptEnd> {
    this.#structured?.reopen();
    this.#lastReply = undefined;
    this.#isAskingAgain = true;
    this.#queueSteering(session);
    return this.ask(session, message);
  }

  /**
   * Has an agent that has answered answer again, if messages have come for it. Gives nothing if the earlier answer
   * stands: there was no message, or a limit or an error kept it from the model.
   */
  async askAboutSteering(session: AgentSession): Promise<AttemptEnd | undefined> {
    if (!this.#hasSteering) return undefined;
    const { delivered } = this.#steering;
    const end = await this.askAgain(session, ANSWER_AGAIN);
    return this.#steering.delivered > delivered ? end : undefined;
  }

  /** Undefined if the request is not needed. */
  purposeOf(isCompaction: boolean): EventOf<"request">["purpose"] | undefined {
    const structured = this.#structured;
    if (this.#isSettled) return undefined;
    if (isCompaction) return this.#hasStopped || !this.#hasReplied ? undefined : "compaction";
    const isFeedback = this.#isAskingAgain || structured?.owesCorrection;
    this.#isAskingAgain = false;
    if (structured) structured.owesCorrection = false;
    if (structured && this.#isRecounting) structured.rejectedTries = 0;
    this.#isRecounting = false;
    return isFeedback ? "feedback" : "turn";
  }

  /** Every reply to the conversation, also those that the session never sees. */
  noteReply(reply: AssistantMessage): void {
    this.#lastReply = reply;
    this.#lastText = textOf(reply) || this.#lastText;
    this.#hasStopped = reply.stopReason === "stop";
    this.#hasReplied ||= reply.stopReason === "stop" || reply.stopReason === "toolUse";
    if (reply.stopReason === "length") this.#cutsInARow++;
    else if (reply.stopReason === "stop" || reply.stopReason === "toolUse") this.#cutsInARow = 0;
  }

  /** The end with its counts and, if it has no answer, with what there is of one. */
  report(end: AttemptEnd): AttemptEnd {
    const structured = this.#structured;
    const counted = {
      ...end,
      rejectedTries: structured?.rejectedTries || undefined,
      steeringDelivered: this.#steering.delivered,
    };
    if (end.answer) return counted;
    return {
      ...counted,
      partial: this.#lastText || undefined,
      lastValue: structured?.lastValue,
      validationErrors: structured?.errors.length ? structured.errors : undefined,
    };
  }

  /** No further request could change the verdict. */
  get #isSettled(): boolean {
    return Boolean(this.#structured?.isSettled || this.#loops?.failure) || this.#cutsInARow >= MAX_CUTS_IN_A_ROW;
  }

  get #hasSteering(): boolean {
    return this.#steering.given < this.#steering.texts.length;
  }

  /** It goes at the end of the next request, as one message: pi takes only one from its queue each time. */
  #queueSteering(session: AgentSession, warning?: string): void {
    const steering = this.#steering;
    const text = [this.#notice ?? [], warning ?? [], steering.texts.slice(steering.given)].flat().join("\n\n");
    const message: UserMessage = { role: "user", content: [{ type: "text", text }], timestamp: Date.now() };
    this.#steers.set(message, steering.texts.length - steering.given);
    steering.given = steering.texts.length;
    this.#notice = undefined;
    if (text) session.agent.steer(message);
  }

  #watch(event: AgentSessionEvent, session: AgentSession): void {
    if (event.type === "message_end" && event.message.role === "assistant") {
      const reply = event.message;
      if (reply.stopReason === "error" || reply.stopReason === "aborted") return;
      this.#steering.delivered = this.#steering.given;
      for (const part of reply.content) if (part.type === "toolCall") rereadArguments(part);
      this.#structured?.noteReply(reply);
    } else if (event.type === "turn_end" && event.message.role === "assistant") {
      const warning = this.#loops?.noteTurn(event.message, event.toolResults);
      if (event.toolResults.length > 0 && !this.#isSettled) this.#queueSteering(session, warning);
    }
  }

  #verdict({ model }: AgentSession): AttemptEnd {
    const reply = this.#lastReply;
    if (this.#structured?.accepted) return { answer: this.#structured.accepted };
    if (this.#cancelled.aborted) return {};
    if (this.#loops?.failure) return { failure: this.#loops.failure };
    if (!reply) return {};
    if (reply.stopReason === "error") return failed("provider", reply.errorMessage ?? "The request failed.");
    if (reply.stopReason === "length") return failed("output_limit", describeCut(reply, model));
    if (this.#structured) return failed("schema", this.#structured.failureMessage);
    const text = answerIn(reply);
    return text.trim() ? { answer: { value: text } } : failed("empty_answer", "The agent ended without an answer.");
  }
}
