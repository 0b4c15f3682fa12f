// Keeps the start of a session's requests the same as its siblings', and notes how far its prompt is.
import type { AgentMessage } from "@earendil-works/pi-agent-core";
import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { AttemptSpec } from "../executor.ts";
import { type MarkedMessage, textIn } from "./cache-marks.ts";

/** Not the project's path either: a command would take that for the place to work, and reach the user's checkout. */
const describeCopy = (cwd: string) =>
  `<cwd>\nYou work in ${cwd === "." ? "the top folder" : `the folder ${cwd}`} of your own copy of the project. ` +
  "Tools and commands start there, so give relative paths.\n</cwd>";

/** pi names the working folder in the system prompt, and adds a message when a conversation goes on in another. */
function withoutWorktree(messages: AgentMessage[], cwd: string): AgentMessage[] {
  return messages.flatMap((message, index) => {
    if (message.role !== "system" || !message.sections?.cwd) return message;
    if (index === 0) return { ...message, sections: { ...message.sections, cwd: describeCopy(cwd) } };
    const { cwd: _worktree, ...sections } = message.sections;
    const saysMore = message.content.length > 0 || message.toolsAdded?.length || message.toolsRemoved?.length;
    return saysMore || Object.keys(sections).length > 0 ? { ...message, sections } : [];
  });
}

export function sharePrefix(session: AgentSession, { worktree, cwd, prompt, cacheMarks }: AttemptSpec): void {
  const { agent } = session;
  const transform = agent.transformContext;
  if (worktree)
    agent.transformContext = async (messages, signal) =>
      withoutWorktree((await transform?.(messages, signal)) ?? messages, cwd);
  if (!cacheMarks?.length) return;
  session.subscribe((event) => {
    if (event.type === "message_start" && event.message.role === "user" && textIn(event.message) === prompt)
      (event.message as MarkedMessage).cacheMarks = cacheMarks;
  });
}
