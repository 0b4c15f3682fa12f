// It must print with no pi, so it cannot read the table of subcommands. A test checks that it names them all.
export const HELP = `Usage: pi-workflow <subcommand> [flags] [args]

Runs workflows with the models, credentials and extensions of the pi on your PATH.

  pi-workflow run audit --max-cost 2 src

Launch    run <name|path> [args], check <name|path> [args]
Follow    list, status [run], wait <run>, report <run> [file]
Control   pause <run>, abort <run>, detach <run>, answer <run> <call> [value]
Go on     resume <run>, retry <run> <call>, rerun <run>, followup <run> <call> <text>
Changes   worktrees [run], apply <run>, resolve <run>, cleanup <run>
Keep      save <run>, format <name|path>, import-claude <path>, bundle export, bundle import
Schedule  schedule list, schedule add, schedule remove, schedule run-due
Set up    setup
Serve     worker, mcp [--approve-workflows]

A <run> is an id, the start of one, or "last". Where a message says /workflow, type pi-workflow.
Flags may stand anywhere, and "--" ends them. pi-workflow <subcommand> --help lists its flags.

  --yes                    Agree to what would be confirmed. It never answers a script's question
  --approve, --no-approve  Trust the project's pi files and extensions, or do not
  --help, --version

Exit codes: 0 completed, 1 failed, 2 refused, 3 completed with lost work, 4 out of budget,
5 waiting for an answer, 130 cancelled.`;
