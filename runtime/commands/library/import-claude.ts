import { messageOf, WorkflowError } from "../../common/errors.ts";
import { MIB, readText } from "../../common/files.ts";
import { count, someOf } from "../../common/text.ts";
import { type Obstacle, readForeign } from "../../script/foreign.ts";
import { parseScript, type Script } from "../../script/parse.ts";
import { factLines } from "../../ui/plan-text.ts";
import type { Reply } from "../io.ts";
import type { ParsedLine } from "../line.ts";
import type { Session } from "../session.ts";
import { environmentOf } from "../session.ts";
import { describeNeeds, describeReadiness } from "./needs.ts";
import { offerScope, saveScript, scopeFlagOf } from "./write-file.ts";

/** A script of the largest size, and as much prose around it. */
const MAX_FILE_BYTES = 2 * MIB;

function describeObstacles(obstacles: Obstacle[]): string[] {
  const lines = [...Map.groupBy(obstacles, ({ what }) => what)].map(([what, uses]) => {
    const places = [...new Set(uses.map(({ line }) => String(line)))];
    return `  ${what}, at line${places.length > 1 ? "s" : ""} ${someOf(places, 8)}. ${uses[0]?.fix}`;
  });
  return lines.length > 0 ? ["Cannot run here:", ...lines] : [];
}

export async function importClaude({ words, flags }: ParsedLine, session: Session): Promise<Reply> {
  const env = await environmentOf(session);
  const path = env.library.pathOf(words[0] as string);
  const text = readText(path, { maxBytes: MAX_FILE_BYTES, keepBom: true });
  if (text === undefined) throw new WorkflowError("not_found", `There is no file ${path}.`);
  const { source, inPlace, tree, obstacles } = readForeign(text, path);

  let script: Script;
  try {
    script = parseScript(inPlace, path);
  } catch (error) {
    const needs = factLines(describeNeeds(tree, undefined, env));
    const lines = [messageOf(error), ...describeObstacles(obstacles), ...needs, "Nothing was saved."];
    throw new WorkflowError("invalid_script", lines.join("\n"), { cause: error });
  }
  const { name } = script.meta;
  const facts = [...describeNeeds(tree, script.meta, env), ...(await describeReadiness(script, env))];
  const report = [`The workflow ${name}, from ${path}`, ...describeObstacles(obstacles), ...factLines(facts)];
  // Such a line fails only if it is reached, and a saved copy is a good place to fix it.
  const doubt =
    obstacles.length > 0 ? `${name} has ${count(obstacles.length, "use")} of what cannot run here.` : undefined;
  const scope = await offerScope([...report, "", "Save it, with its code unchanged?"].join("\n"), flags, session);
  if (!scope && doubt) throw new WorkflowError("invalid_script", [...report, doubt].join("\n"));
  if (!scope) return { text: [...report, "To save it, add --project or --user."].join("\n") };

  const review = doubt && scopeFlagOf(flags) ? { question: `${doubt} Save it anyway?`, details: report } : {};
  const saved = await saveScript(parseScript(source, path), { scope, ...review }, flags, session);
  return { text: [...report, ...saved].join("\n") };
}
