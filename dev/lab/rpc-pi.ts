import type { ChildProcess } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { plan } from "../scripted-model/script.ts";
import type { Wire } from "./wire.ts";

/** Answers a dialog: a value for select, input and editor, a boolean for confirm, undefined to close it. */
type Answerer = (dialog: Wire) => unknown;
const sayYes: Answerer = (dialog) => (dialog.method === "confirm" ? true : dialog.options?.[0]);

/** Real pi in RPC mode, driven as a front end would drive it. */
export class RpcPi {
  /** All that pi has sent, in order. */
  events: Wire[] = [];
  dialogs: Wire[] = [];
  stderr = "";
  stdoutBytes = 0;
  /** By default the first choice, which is "Run once", and yes. */
  answer = sayYes;
  child: ChildProcess;
  #files: { write(path: string, content: string): string };
  #news = new EventEmitter().setMaxListeners(0);
  #hasExited = false;
  #serial = 0;
  readonly #requestStarts: number[] = [];

  constructor(child: ChildProcess, files: { write(path: string, content: string): string }) {
    this.child = child;
    this.#files = files;
    let unfinished = "";
    child.stdin?.on("error", () => {});
    child.stderr?.on("data", (data) => {
      this.stderr += data;
    });
    child.stdout?.setEncoding("utf8").on("data", (data: string) => {
      this.stdoutBytes += Buffer.byteLength(data);
      const lines = (unfinished + data).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) void this.#receive(JSON.parse(line));
    });
    child.on("close", () => {
      this.#hasExited = true;
      this.#news.emit("news");
    });
  }

  /** The first event from position `since` on that matches. */
  async waitFor(matches: (event: Wire) => unknown, since = 0, limitMs = 90_000) {
    const signal = AbortSignal.timeout(limitMs);
    for (let at = since; ; await once(this.#news, "news", { signal })) {
      for (; at < this.events.length; at++) if (matches(this.events[at])) return this.events[at];
      if (this.#hasExited) throw new Error(`pi exited while a test waited for ${matches}: ${this.stderr}`);
    }
  }

  /** Sends one of pi's RPC commands, and gives its response. */
  request(command: object, limitMs?: number) {
    const id = `request-${++this.#serial}`;
    const since = this.events.length;
    this.#requestStarts.push(since);
    this.#send({ id, ...command });
    return this.waitFor((event) => event.type === "response" && event.id === id, since, limitMs);
  }

  /** Types a slash command. Gives what it told the user, and whether that was an error. */
  async command(line: string) {
    const since = this.events.length;
    await this.request({ type: "prompt", message: line });
    const notices = this.events.slice(since).filter((event) => event.method === "notify");
    return {
      text: notices.map(({ message }) => message).join("\n"),
      isError: notices.some(({ notifyType }) => notifyType === "error"),
    };
  }

  /** A command with --json: the object that it showed. */
  async json(line: string) {
    const { text, isError } = await this.command(line);
    if (isError) throw new Error(text);
    return JSON.parse(text);
  }

  /** Types a launching command and gives the run's id. A refusal throws with its message. */
  async start(line: string): Promise<string> {
    const { text } = await this.command(line);
    const runId = /^Started .* Run: (\w+)/m.exec(text)?.[1];
    if (!runId) throw new Error(text);
    return runId;
  }

  /** Where the request begins that launched the run last. */
  #launchedAt(runId: string): number {
    const at = this.events.findLastIndex(
      ({ method, message, result }) =>
        (method === "notify" && new RegExp(`^Started .* Run: ${runId}`, "m").test(message)) ||
        (result?.details?.status === "async_launched" && result.details.runId === runId),
    );
    return this.#requestStarts.findLast((start) => start <= at) ?? 0;
  }

  /** The workflow-result message of a run's latest launch. A turn that it starts is waited for, or it would reach into the next test. */
  async resultMessage(runId: string) {
    const isIt = ({ type, message }: Wire) =>
      type === "message_end" && message.customType === "workflow-result" && message.details.runId === runId;
    const event = await this.waitFor(isIt, this.#launchedAt(runId));
    const at = this.events.indexOf(event);
    const turn = this.events.findLast(({ type }, nth) => nth < at && ["agent_start", "agent_settled"].includes(type));
    if (turn?.type === "agent_start") await this.waitFor(({ type }) => type === "agent_settled", at);
    return event.message;
  }

  /** Waits for a run's end, and gives its whole outcome from result.json. */
  async outcome(runId: string) {
    return JSON.parse(readFileSync((await this.resultMessage(runId)).details.resultPath, "utf8"));
  }

  /** Types a launching command and gives the outcome. */
  async finish(line: string) {
    return this.outcome(await this.start(line));
  }

  /** Saves a source in the project and gives the command that runs it. `tail` is flags, then args. */
  lineFor(source: string, tail = "") {
    return `/workflow run ${this.#files.write(`scripts/script-${++this.#serial}.js`, source)} ${tail}`;
  }

  run(source: string, tail = "") {
    return this.finish(this.lineFor(source, tail));
  }

  /** Has the main model call a tool. Gives the result, its text, and whether it is an error. */
  async tool(name: string, args: object) {
    const since = this.events.length;
    await this.request({
      type: "prompt",
      message: plan({ tool: name, args }, { say: "done" }),
      streamingBehavior: "followUp",
    });
    const end = await this.waitFor((event) => event.type === "tool_execution_end" && event.toolName === name, since);
    await this.waitFor((event) => event.type === "agent_settled", this.events.indexOf(end));
    return { ...end.result, isError: end.isError, text: end.result.content.map((part: Wire) => part.text).join("") };
  }

  /** Puts the way of answering dialogs back, and forgets those that were seen. */
  resetDialogs() {
    [this.answer, this.dialogs] = [sayYes, []];
  }

  #send(message: object) {
    this.child.stdin?.write(`${JSON.stringify(message)}\n`);
  }

  async #receive(event: Wire) {
    this.events.push(event);
    this.#news.emit("news");
    if (event.type !== "extension_ui_request" || !["select", "confirm", "input", "editor"].includes(event.method))
      return;
    this.dialogs.push(event);
    const value = await this.answer(event);
    const reply =
      value === undefined ? { cancelled: true } : event.method === "confirm" ? { confirmed: value } : { value };
    this.#send({ type: "extension_ui_response", id: event.id, ...reply });
  }
}
