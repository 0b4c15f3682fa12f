import { describeAllRuns, describeLibrary } from "../ui/list-text.ts";
import { listingOf, RECENT_RUNS } from "../views/listing.ts";
import { allRunRowsOf } from "../views/runs.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

export async function list({ flags }: ParsedLine, { places }: Session): Promise<Reply> {
  if (flags.has("all")) {
    const runs = allRunRowsOf(places.agentDir, RECENT_RUNS);
    return { text: describeAllRuns(runs), view: { runs } };
  }
  const view = listingOf(places);
  return { text: describeLibrary(view), view };
}
