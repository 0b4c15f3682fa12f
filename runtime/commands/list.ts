import { describeLibrary } from "../ui/list-text.ts";
import { listingOf } from "../views/listing.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

export async function list(_line: ParsedLine, { places }: Session): Promise<Reply> {
  const view = listingOf(places);
  return { text: describeLibrary(view), view };
}
