import { createRequire } from "node:module";
import { AGENT_HOST_MARK } from "../agents/host-protocol.ts";
import { messageOf, WorkflowError } from "../common/errors.ts";
import { type PageServer, servePage } from "../web/server.ts";
import type { Reply } from "./io.ts";
import type { ParsedLine } from "./line.ts";
import { findRun, type Session } from "./session.ts";

// It reads a file of its own, so it stays out of the bundle, where a default export has to be asked for by name.
const require = createRequire(import.meta.url);
const open = (url: string) => (require("open") as typeof import("open")).default(url);

function portOf(typed: string | undefined): number | undefined {
  if (typed === undefined) return undefined;
  if (/^\d+$/.test(typed) && Number(typed) <= 65_535) return Number(typed);
  throw new WorkflowError("usage", `--port must be a number up to 65535, but is "${typed}".`);
}

export async function ui({ words: [reference], flags }: ParsedLine, session: Session): Promise<Reply | undefined> {
  const { io, serve, servers } = session;
  if (process.env[AGENT_HOST_MARK])
    throw new WorkflowError("policy_denied", "A workflow's agent cannot serve the page.");
  const runId = reference && findRun(reference, session).record.runId;
  const port = portOf(flags.get("port"));

  async function announce(server: PageServer, until: string): Promise<void> {
    const url = server.addressOf(runId);
    const text = `Your runs are at ${url}\nWhoever has that address on this machine can act as you. It is served until ${until}.`;
    await io.show({ text, view: { url } }, flags.has("json"));
    if (!flags.has("no-open"))
      await open(server.ticketedAddressOf(runId)).catch((error) =>
        io.warn(`No browser could be opened: ${messageOf(error)}`),
      );
  }

  if (serve) {
    await serve(async (stopped) => {
      const server = await servePage(session, port);
      await announce(server, "Ctrl+C");
      await stopped;
      await server.close();
    });
  } else if (servers) {
    const known = servers.get("page") as PageServer | undefined;
    const server = known && [undefined, 0, known.port].includes(port) ? known : await servePage(session, port);
    servers.set("page", server);
    if (known !== server) await known?.close();
    await announce(server, "you quit pi");
  } else throw new WorkflowError("usage", "The page needs a process that stays: pi-workflow ui.");
  return undefined;
}
