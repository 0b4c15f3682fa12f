// `pi-workflow mcp`: a stdio server. Each call starts a pi, so it holds no state and sees today's settings.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { VERSION } from "../bridge/arguments.mjs";
import { callPi } from "../bridge/call-pi.mjs";
import { GUIDE_TOOL, RUN_TOOL, STATUS_TOOL } from "./tools.mjs";

/** @import { Dialog, Reply, Request } from "../bridge/protocol.ts" */

const APPROVE_FLAG = "--approve-workflows";
const GUIDE = fileURLToPath(new URL("../../workflows/skills/workflow-authoring/SKILL.md", import.meta.url));
const GUIDE_NOTE =
  `This is ${GUIDE}. Over MCP, workflow_run takes no confirmRun, and no result comes by itself: ` +
  "call workflow_status with waitSeconds.";
/** The SDK's own limit, a minute, is too short for a person who reads a script. */
const ANSWER_LIMIT_MS = 24 * 3_600_000;

/** @param {Reply} reply */
const resultOf = ({ text, data, isError }) => ({
  content: [{ type: /** @type {const} */ ("text"), text }],
  structuredContent: /** @type {Record<string, unknown> | undefined} */ (data),
  isError,
});

/**
 * Whatever is not a person's answer counts as a dismissal.
 * @param {McpServer} mcp
 * @param {Dialog} dialog
 * @param {AbortSignal} signal
 */
async function elicit({ server }, { text, choices }, signal) {
  try {
    const { action, content } = await server.elicitInput(
      {
        message: text,
        requestedSchema: {
          type: "object",
          properties: { answer: choices ? { type: "string", enum: choices } : { type: "string" } },
          required: ["answer"],
        },
      },
      { signal, timeout: ANSWER_LIMIT_MS },
    );
    return action === "accept" && typeof content?.answer === "string" ? content.answer : null;
  } catch (error) {
    if (!signal.aborted) console.error(`The client could not ask its user: ${error}`);
    return null;
  }
}

/**
 * @param {McpServer} mcp
 * @param {Request} request
 * @param {string[]} piFlags
 * @param {AbortSignal} signal
 */
async function serve(mcp, request, piFlags, signal) {
  /** @type {PromiseWithResolvers<Reply>} */
  const { promise: replied, resolve: onReply } = Promise.withResolvers();
  // Stdout is the client's.
  const pi = callPi(request, { piFlags, stdout: 2, onReply, showDialog: (...asked) => elicit(mcp, ...asked) });
  const stop = () => pi.kill("SIGTERM");
  signal.addEventListener("abort", stop);
  const lost = pi.ended.then(({ exitCode, problem }) => ({
    text: problem ?? `pi ended with exit code ${exitCode} before it answered. Look at workflow_status before a launch.`,
    isError: true,
  }));
  return resultOf(await Promise.race([replied, lost]).finally(stop));
}

/**
 * Gives the exit code. The process lasts until the client closes stdin.
 * @param {import("../bridge/arguments.mjs").Arguments} given
 */
export async function main({ words, piFlags }) {
  const odd = words.find((word) => word !== "mcp" && word !== APPROVE_FLAG);
  if (odd !== undefined) {
    console.error(`"${odd}" is too much.\nUsage: pi-workflow mcp [${APPROVE_FLAG}] [--approve | --no-approve]`);
    return 2;
  }
  const approvesWorkflows = words.includes(APPROVE_FLAG);
  const mcp = new McpServer({ name: "pi-workflow", version: VERSION });
  const canElicit = () => Boolean(mcp.server.getClientCapabilities()?.elicitation?.form);

  mcp.registerTool("workflow_run", RUN_TOOL, (input, { mcpReq }) => {
    const canAsk = !approvesWorkflows && canElicit();
    return serve(mcp, { type: "run", input: Object(input), approvesWorkflows, canAsk }, piFlags, mcpReq.signal);
  });
  mcp.registerTool("workflow_status", STATUS_TOOL, (input, { mcpReq }) =>
    serve(mcp, { type: "status", input: Object(input), canAsk: canElicit() }, [...piFlags, "--no-mcp"], mcpReq.signal),
  );
  mcp.registerTool("workflow_guide", GUIDE_TOOL, () =>
    resultOf({ text: `${GUIDE_NOTE}\n\n${readFileSync(GUIDE, "utf8")}` }),
  );
  await mcp.connect(new StdioServerTransport());
  return 0;
}
