// What the fold leaves in the journal for its size: each call's prompt, steering and answer.
import { readFileSync } from "node:fs";
import { messageOf } from "../common/errors.ts";
import { isMissing } from "../common/files.ts";
import { count } from "../common/text.ts";
import { eventsOfCall } from "../store/call-events.ts";
import type { JournalEvent, Stored } from "../store/events.ts";
import type { RunFolder } from "../store/folder.ts";
import type { CallState } from "../store/state.ts";
import { resultTextOf } from "./result.ts";

export interface CallTexts {
  prompt: Stored | undefined;
  steering: string[];
  answer: Stored | undefined;
  /** The answers that it had before it ran again, the oldest first. */
  replaced: Stored[];
}

export function textsOf(call: CallState, events: readonly JournalEvent[]): CallTexts {
  const { prompt, replaced, replayed, continued, steered, ended } = eventsOfCall(call, events);
  const { followUp } = replayed ?? continued ?? {};
  const followUps = followUp ? [...(followUp.earlier ?? []), followUp.text] : [];
  return {
    prompt,
    replaced,
    steering: [...followUps, ...steered.map(({ text }) => text)],
    answer: ended?.value ?? replayed?.answer?.value,
  };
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
