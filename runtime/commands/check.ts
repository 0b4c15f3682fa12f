import { WorkflowError } from "../common/errors.ts";
import { planLaunch } from "../engine/launch/plan.ts";
import { withStandInModels } from "../engine/launch/stand-in-models.ts";
import { describePlan, factLines } from "../ui/plan-text.ts";
import { planViewOf } from "../views/plan.ts";
import { launchOptionsOf } from "./flags.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import { environmentOf, type Session } from "./session.ts";

export async function check({ flags, words, args }: ParsedLine, session: Session): Promise<Reply> {
  const options = launchOptionsOf(flags);
  const env = withStandInModels(await environmentOf(session));
  if (!env.settings.enabled)
    throw new WorkflowError("policy_denied", 'A launch would be refused: workflows.json has "enabled": false.');
  const script = env.library.open(words[0] as string);
  const plan = await planLaunch({ by: "person", script, args, skipsMissingArgs: true, ...options }, env);
  const lines = [`${script.meta.name} is ready to run.`, ...factLines(describePlan(plan, env.project))];
  return { text: lines.join("\n"), view: planViewOf(plan) };
}
