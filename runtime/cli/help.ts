import { GROUPS, listOf } from "../commands/table.ts";

export const MCP_USAGE = "Usage: pi-workflow mcp [--approve-workflows] [--approve | --no-approve]";

const rows = () =>
  listOf({
    ...GROUPS,
    Start: GROUPS.Start.filter(({ name }) => name !== "mode"),
    Serve: [
      ...GROUPS.Serve,
      { name: "mcp", summary: "Serve workflows to another coding agent, over MCP", operands: [] },
    ],
  });

export const help = (): string => `Usage: pi-workflow <subcommand> [flags] [args]

Runs workflows with the models, credentials and extensions of the pi on your PATH.

  pi-workflow run audit --max-cost 2 src

${rows()}

pi-workflow <name> [args] is short for run. A <run> is an id, the start of one, or "last".
Flags may stand anywhere, and "--" ends them. pi-workflow <subcommand> --help lists its flags.

  --json                   Print JSON
  --yes                    Agree to what would be confirmed. It never answers a script's question
  --approve, --no-approve  Trust the project's pi files and extensions, or do not
  --help, --version

Exit codes: 0 completed, 1 failed, 2 refused, 3 completed with lost work, 4 out of budget,
5 waiting for an answer, 6 a new finding that --fail-on names, 130 cancelled.`;
