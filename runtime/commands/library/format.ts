import { WorkflowError } from "../../common/errors.ts";
import { readText } from "../../common/files.ts";
import { Library } from "../../library/discovery.ts";
import { editablePathOf, writeShared } from "../../library/saving.ts";
import { placesOf } from "../../pi/startup.ts";
import { layOut } from "../../script/layout.ts";
import type { ParsedLine } from "../line.ts";
import type { Session } from "../session.ts";

export async function format({ words }: ParsedLine, session: Session): Promise<void> {
  const places = placesOf(session.ctx);
  const script = new Library(places).open(words[0] as string);
  const path = editablePathOf(script.path, places);
  const formatted = await layOut(script);
  if (formatted === script.source) return session.io.answer(`${script.path} is already formatted.`);
  if (readText(path, { keepBom: true }) !== script.source) {
    throw new WorkflowError("conflict", `${script.path} changed meanwhile, and is left as it is.`);
  }
  writeShared(path, formatted);
  return session.io.answer(`Formatted ${script.path}. Consent is for exact bytes, so its next launch asks again.`);
}
