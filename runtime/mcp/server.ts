// `pi-workflow mcp`: a stdio server. Each call has a session of its own, so it holds no state and sees today's settings.
import { readFileSync } from "node:fs";
import { McpServer, type ServerContext } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { forShell } from "../commands/advice.ts";
import { removeExpired } from "../commands/startup.ts";
import { messageOf } from "../common/errors.ts";
import { MIB } from "../common/files.ts";
import { packageVersion } from "../common/version.ts";
import { AUTHORING_GUIDE } from "../library/places.ts";
import { openSession, type SessionOptions, type StandaloneSession } from "../standalone/session.ts";
import { type Answer, type Call, run, status } from "./calls.ts";
import { clientIo } from "./client-io.ts";
import { MAX_MESSAGE_BYTES, withinLimit } from "./input.ts";
import {
  DEFAULT_WAIT_SECONDS,
  GUIDE_TOOL,
  INSTRUCTIONS,
  LIST_TOOL,
  RUN_TOOL,
  STATUS_TOOL,
  WAIT_TOOL,
} from "./tools.ts";

const GUIDE_NOTE =
  `This is ${AUTHORING_GUIDE}. Over MCP, workflow_run takes no confirmRun, and no result comes by itself: ` +
  "call workflow_wait.";
/** Clients give up on a silent call, some after a minute. */
const PROGRESS_EVERY_MS = 5000;
const INVALID_REQUEST = -32600;

const resultOf = ({ text, data, isError }: Answer) => ({
  content: [{ type: "text" as const, text }],
  structuredContent: data,
  isError,
});

/** Sends progress until it is stopped, if the client has asked for any. */
function reportProgress({ mcpReq }: ServerContext) {
  const progressToken = mcpReq._meta?.progressToken;
  let describe = () => "Working";
  let progress = 0;
  function report(): void {
    if (progressToken === undefined) return;
    const params = { progressToken, progress: ++progress, message: describe() };
    mcpReq.notify({ method: "notifications/progress", params }).catch(() => {});
  }
  const timer = setInterval(report, PROGRESS_EVERY_MS);
  return {
    showProgress(next: () => string) {
      describe = next;
      report();
    },
    stop: () => clearInterval(timer),
  };
}

/** The process lasts until the client closes stdin. */
export async function serve(options: Pick<SessionOptions, "trustFlag" | "approvesWorkflows">): Promise<void> {
  const mcp = new McpServer({ name: "pi-workflow", version: packageVersion() }, { instructions: INSTRUCTIONS });

  async function answer(context: ServerContext, work: (call: Call) => Promise<Answer>, mayAsk = true) {
    const { showProgress, stop } = reportProgress(context);
    let session: StandaloneSession | undefined;
    try {
      const io = clientIo(mcp, mayAsk);
      session = openSession({ ...options, cwd: process.cwd(), io, signal: context.mcpReq.signal });
      return resultOf(await work({ session, io, showProgress }));
    } catch (error) {
      return resultOf({ text: forShell(messageOf(error)), isError: true });
    } finally {
      await session?.close();
      stop();
    }
  }

  mcp.registerTool("workflow_run", RUN_TOOL, (input, context) =>
    answer(
      context,
      (call) => removeExpired(call.session.places).then(() => run(input, call)),
      !options.approvesWorkflows,
    ),
  );
  mcp.registerTool("workflow_wait", WAIT_TOOL, (input, context) =>
    answer(context, (call) => status({ waitSeconds: DEFAULT_WAIT_SECONDS, ...input }, call)),
  );
  mcp.registerTool("workflow_status", STATUS_TOOL, (input, context) => answer(context, (call) => status(input, call)));
  mcp.registerTool("workflow_list", LIST_TOOL, (context) =>
    answer(context, (call) => status({ action: "list" }, call)),
  );
  mcp.registerTool("workflow_guide", GUIDE_TOOL, () =>
    resultOf({ text: `${GUIDE_NOTE}\n\n${forShell(readFileSync(AUTHORING_GUIDE, "utf8"))}` }),
  );

  const input = withinLimit((id) => {
    const message = `A message may have ${MAX_MESSAGE_BYTES / MIB} MiB. Pass a path, and let the agents read the file.`;
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, error: { code: INVALID_REQUEST, message } })}\n`);
  });
  const limits = { maxBufferSize: Number.POSITIVE_INFINITY };
  await mcp.connect(new StdioServerTransport(process.stdin.pipe(input), process.stdout, limits));
}
