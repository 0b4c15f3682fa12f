// What the policy kept from a command that then failed.
import { homedir } from "node:os";
import { type Static, Type } from "typebox";
import type { ShellRule } from "./ceiling.ts";
import { isInside } from "./paths.ts";
import { isCovered } from "./wildcard.ts";

/** What a failed command named, and the policy could give it: withheld variables, and hidden paths. */
export const LackingSchema = Type.Object({ env: Type.Array(Type.String()), read: Type.Array(Type.String()) });
export type Lacking = Static<typeof LackingSchema>;

/** Starts the last line of a failed command's output, if the policy may be the cause. */
export const REFUSAL_MARK = "[workflow-policy.json]";

export const withAllowed = <Rule extends Partial<Lacking>>(rule: Rule, { env, read }: Lacking): Rule => ({
  ...rule,
  env: [...(rule.env ?? []), ...env],
  read: [...(rule.read ?? []), ...read],
});

/** Whether the rule gives something that a stored output says was withheld. Such a failure no longer stands. */
export function isNowAllowed(output: string, { env = [], read = [] }: ShellRule): boolean {
  const note = output.trimEnd().split("\n").at(-1) ?? "";
  if (!note.startsWith(REFUSAL_MARK)) return false;
  const folders = read.map((folder) => folder.replace(/^~(?=\/)/, homedir()));
  const variables = /withheld: (.*?)\./.exec(note)?.[1]?.match(/\w+/g) ?? [];
  const paths = note.match(/(?<= )\/\S+(?=[,.] )/g) ?? [];
  return (
    variables.some((name) => isCovered(name, env)) || paths.some((path) => folders.some((dir) => isInside(dir, path)))
  );
}
