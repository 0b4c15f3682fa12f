// What the fold leaves in the journal for its size: each call's prompt, steering and answer.
import { readFileSync } from "node:fs";
import { messageOf } from "../common/errors.ts";
import { isMissing } from "../common/files.ts";
import { count } from "../common/text.ts";
import type { JournalEvent, Stored } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { resultTextOf } from "./result.ts";

export interface CallTexts {
  prompt: Stored;
  steering: string[];
  answer: Stored | undefined;
}

export class CallIndex {
  readonly byId = new Map<string, CallTexts>();
  readonly #inherited: (Stored | undefined)[] = [];
  #seen = 0;

  /** Takes in those of the journal's events that it has not seen. */
  catchUp(events: readonly JournalEvent[]): this {
    for (const event of events.slice(this.#seen)) {
      if (event.type === "call_inherited") this.#inherited.push(event.call.answer?.value);
      else if (event.type === "call_queued") {
        const answer = event.replays ? this.#inherited[event.claims ?? -1] : undefined;
        this.byId.set(event.callId, { prompt: event.prompt, steering: [], answer });
      } else if (event.type === "call_steered") this.byId.get(event.callId)?.steering.push(event.text);
      else if (event.type === "call_ended" && event.value)
        Object.assign(this.byId.get(event.callId) ?? {}, { answer: event.value });
    }
    this.#seen = events.length;
    return this;
  }
}

/** Where a text is cut, it says so, and where the whole is. */
export function excerpt(text: string, maxLength: number, where: string): string {
  if (text.length <= maxLength) return text;
  return `${text.slice(0, maxLength).toWellFormed()}\n… ${count(text.length - maxLength, "more character")} in ${where}`;
}

/** One value that cannot be read does not take the rest of a screen with it. */
export function storedText(folder: RunFolder, stored: Stored, maxLength: number): string {
  try {
    const where = "hash" in stored ? `the run's values/${stored.hash}` : "the run's journal.jsonl";
    return excerpt(resultTextOf(folder.get(stored) ?? null), maxLength, where);
  } catch (error) {
    return messageOf(error);
  }
}

export function patchText(folder: RunFolder, changeId: string, maxLength: number): string {
  const path = folder.patchPath(changeId);
  try {
    // A patch has the bytes of the user's files, which need not be UTF-8.
    const text = readFileSync(path, "utf8");
    // Object ids tell a reader nothing.
    const forReading = text.replace(/(?<=\n)index [0-9a-f]+\.\.[0-9a-f]+( \d+)?\n/g, "");
    return excerpt(forReading.trimEnd(), maxLength, `the run's changes/${changeId}.patch`);
  } catch (error) {
    return isMissing(error) ? "The patch has been removed." : `Cannot read ${path}: ${messageOf(error)}`;
  }
}
