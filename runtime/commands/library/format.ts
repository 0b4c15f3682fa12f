import { WorkflowError } from "../../common/errors.ts";
import { readText } from "../../common/files.ts";
import { Library } from "../../library/discovery.ts";
import { editablePathOf, writeShared } from "../../library/saving.ts";
import { layOut } from "../../script/layout.ts";
import type { Reply } from "../io.ts";
import type { ParsedLine } from "../line.ts";
import type { Session } from "../session.ts";

export async function format({ words }: ParsedLine, session: Session): Promise<Reply> {
  const places = session.places;
  const script = new Library(places).open(words[0] as string);
  const path = editablePathOf(script.path, places);
  const formatted = await layOut(script);
  if (formatted === script.source) return { text: `${script.path} is already formatted.` };
  if (readText(path, { keepBom: true }) !== script.source) {
    throw new WorkflowError("conflict", `${script.path} changed meanwhile, and is left as it is.`);
  }
  writeShared(path, formatted);
  return { text: `Formatted ${script.path}. Consent is for exact bytes, so its next launch asks again.` };
}
