import { isAbsolute } from "node:path";
import { WorkflowError } from "../../common/errors.ts";
import { storedScriptOf } from "../../engine/launch/plan.ts";
import { openRun } from "../../store/stored-run.ts";
import type { Reply } from "../io.ts";
import type { ParsedLine } from "../line.ts";
import { findRun, type Session } from "../session.ts";
import { childrenOf, givenToolsOf } from "./needs.ts";
import { chooseScope, saveScript } from "./write-file.ts";

export async function save({ words, flags }: ParsedLine, session: Session): Promise<Reply> {
  const { folder, record, state } = findRun(words[0], session);
  if (state.status !== "completed") {
    const message = `Only a completed run can be saved, and the status of ${record.runId} is ${state.status}.`;
    throw new WorkflowError("wrong_state", `${message} Its script is ${folder.path("workflow.js")}`);
  }
  const run = openRun(folder.dir);
  const script = storedScriptOf(run);
  const tools = givenToolsOf(run);
  const scope = await chooseScope(`Save the workflow ${script.meta.name}?`, flags, session);
  const relative = childrenOf(script.tree).filter(({ name, isPath }) => isPath && !isAbsolute(name));
  const lines = [
    ...(await saveScript(script, { scope }, flags, session)),
    ...(tools
      ? [`The run had --tools ${tools.join(",")}, which is no part of the script. Give it at each launch.`]
      : []),
    ...relative.map(({ name }) => `Its child ${name} is not copied. It must lie beside the file or in the project.`),
  ];
  return { text: lines.join("\n") };
}
