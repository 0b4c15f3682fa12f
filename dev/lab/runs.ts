// For runs that go on for a while: replies that wait, and what a run's files say.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runDirsIn } from "../../runtime/store/run-index.ts";
import type { ModelRequest, Step } from "../scripted-model/script.ts";
import { type Lab, script, until } from "./lab.ts";
import type { Wire } from "./wire.ts";

export const echo = ({ prompt }: ModelRequest): Step => ({ say: `re ${prompt}` });

export const promptsOf = (lab: Lab) => lab.agentRequests.map(({ prompt }) => prompt);

export const numbered = (count: number, prefix = "job") =>
  Array.from({ length: count }, (_, index) => `${prefix} ${index + 1}`);

/** A script that makes one call for each prompt, all at once. */
export const fanOut = (prompts: string[], pi: object = {}, options: object = {}) =>
  script(`return parallel(${JSON.stringify(prompts)}.map((p) => () => agent(p, ${JSON.stringify(options)})))`, { pi });

export const dirOf = (lab: Lab, runId: string) =>
  runDirsIn(lab.agentDir).find((entry) => entry.runId === runId)?.dir as string;

/** The whole lines of a journal that may still be growing. */
export const eventsIn = (dir: string, type?: string): Wire[] =>
  readFileSync(join(dir, "journal.jsonl"), "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter((event) => !type || event.type === type);

/** Waits until a run's journal has that many events of a type. */
export const journaled = (lab: Lab, runId: string, type: string, count = 1) =>
  until(() => eventsIn(dirOf(lab, runId), type).length >= count, `${count} of ${type}`);

/** Holds the reply to each agent's request that matches, until the test lets it go. The others are echoed. */
export function holdReplies(lab: Lab, matches: (request: ModelRequest) => boolean = () => true) {
  const held: { request: ModelRequest; send: (step: Step) => void }[] = [];
  let isOpen = false;
  lab.model.respond = (request) => {
    if (request.tools.workflow_run) return undefined;
    return isOpen || !matches(request) ? echo(request) : new Promise((send) => held.push({ request, send }));
  };
  return {
    get prompts() {
      return held.map(({ request }) => request.prompt);
    },
    reach: (count: number) => until(() => held.length >= count, `${count} held requests`),
    async release(prompt: string, step?: Step) {
      const entry = await until(() => held.find(({ request }) => request.prompt === prompt), prompt);
      held.splice(held.indexOf(entry), 1);
      entry.send(step ?? echo(entry.request));
    },
    open() {
      isOpen = true;
      for (const { request, send } of held.splice(0)) send(echo(request));
    },
  };
}
