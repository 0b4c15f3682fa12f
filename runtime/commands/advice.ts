// Messages name commands as they are typed in pi, and so are stored. A reader outside pi gets them reworded.
import { RESULT_HEADING } from "../ui/text.ts";
import type { Reply } from "./io.ts";
import { COMMANDS } from "./table.ts";

const SUBCOMMAND = `(?:${COMMANDS.map(({ name }) => name).join("|")}|help)\\b|<`;
const PI_COMMAND = new RegExp(`(?<![\\w./~-])/workflow(?:-(?=setup\\b)| (?=${SUBCOMMAND}))`, "g");

/** A run's result stays as it is. */
export function forShell(text: string): string {
  const [ours = "", ...result] = text.split(RESULT_HEADING);
  return [ours.replace(PI_COMMAND, "pi-workflow "), ...result].join(RESULT_HEADING);
}

/** The fields of views that hold our own sentences, and those that lead to them. */
const OURS = new Set(["message", "reason", "warnings", "error", "waiting", "entries", "outcome"]);

export function viewForShell<View>(view: View): View {
  if (typeof view === "string") return forShell(view) as View;
  if (Array.isArray(view)) return view.map(viewForShell) as View;
  if (typeof view !== "object" || view === null) return view;
  const fields = Object.entries(view).map(([key, value]) => [key, OURS.has(key) ? viewForShell(value) : value]);
  return Object.fromEntries(fields);
}

export const replyForShell = (reply: Reply): Reply =>
  "outcome" in reply ? viewForShell(reply) : { ...reply, text: forShell(reply.text), view: viewForShell(reply.view) };
