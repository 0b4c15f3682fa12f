// Changing one setting, and nothing else in its file.
import { statSync } from "node:fs";
import { Type } from "typebox";
import { isInside, realLocation } from "../../policy/paths.ts";
import { WorkflowError } from "../common/errors.ts";
import { PRIVATE_FILE, writeAtomic } from "../common/files.ts";
import { Format } from "../common/format.ts";
import { withLock } from "../common/lock.ts";
import { type Places, projectSettingsPath, userSettingsPath } from "./places.ts";
import { fieldOf, inspectSettings, objectionToProject, problemWith, type Settings } from "./settings.ts";

export type Scope = "user" | "project";

const SHARED_FILE = 0o644;
const fileFormat = new Format(Type.Record(Type.String(), Type.Unknown()));

export const settingsPath = (places: Places, scope: Scope): string =>
  scope === "user" ? userSettingsPath(places) : projectSettingsPath(places);

/** A file's fields, unchecked. A damaged file has none: `inspectSettings` is what tells of it. */
export function writtenSettings(places: Places, scope: Scope): Record<string, unknown> {
  try {
    return scope === "project" && !places.isTrusted ? {} : (fileFormat.read(settingsPath(places, scope)) ?? {});
  } catch {
    return {};
  }
}

/** JSON, with words in any case. What is no JSON stays text, for the schema to say what it wanted. */
function parseValue(typed: string): unknown {
  try {
    return JSON.parse(/^[a-z]+$/i.test(typed) ? typed.toLowerCase() : typed);
  } catch {
    return typed;
  }
}

/** What a project's file could hold, but `loadSettings` would ignore, is refused here instead. */
function checkForProject(places: Places, field: keyof Settings, value: unknown): void {
  const refusal = (why: string) => new WorkflowError("policy_denied", `${why} Nothing was changed.`);
  const path = projectSettingsPath(places);
  if (!places.isTrusted) throw refusal("This project is not trusted, so its settings are not read.");
  if (!isInside(realLocation(places.project), realLocation(path))) throw refusal(`${path} leads out of the project.`);
  if (value === undefined) return;
  const why = objectionToProject(field, value, inspectSettings({ ...places, isTrusted: false }).settings);
  if (why) throw refusal(`Here ${why}.`);
}

/** An empty text removes the field. A damaged file is an error, and is left as it is. */
export async function changeSetting(places: Places, scope: Scope, field: keyof Settings, typed: string): Promise<void> {
  const value = typed.trim() ? parseValue(typed.trim()) : undefined;
  const problem = problemWith(field, value);
  if (problem) throw new WorkflowError("usage", `Nothing was changed: ${problem}`);
  if (scope === "project") checkForProject(places, field, value);
  // A file that is linked from someone's dotfiles stays a link.
  const path = realLocation(settingsPath(places, scope));
  await withLock(path, () => {
    const others = Object.entries(fileFormat.read(path) ?? {}).filter(
      ([key]) => key === field || fieldOf(key) !== field,
    );
    const fields = { ...Object.fromEntries(others), [field]: value };
    const mode = statSync(path, { throwIfNoEntry: false })?.mode ?? (scope === "user" ? PRIVATE_FILE : SHARED_FILE);
    writeAtomic(path, `${JSON.stringify(fields, null, 2)}\n`, mode & 0o777);
  });
}
