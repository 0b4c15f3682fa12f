import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeAtomic } from "../../common/files.ts";
import { carriedSettingsOf } from "../../workspace/checkout.ts";
import { configText } from "../../workspace/git.ts";

/** For work in place: the sandbox hides ~/.gitconfig, which may hold tokens, but a commit needs the user's name. */
export async function identityForGit(project: string, folder: string): Promise<string> {
  const file = join(folder, "gitconfig");
  if (!existsSync(file)) writeAtomic(file, configText(await carriedSettingsOf(project).catch(() => ({}))));
  return file;
}
