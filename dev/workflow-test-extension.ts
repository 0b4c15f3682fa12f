// pi -e dev/workflow-test-extension.ts adds /workflow-test, a smoke test of this checkout.
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type ExtensionAPI, type ExtensionContext, parseArgs } from "@earendil-works/pi-coding-agent";
import { execa } from "execa";
import { modelName } from "../runtime/agents/models.ts";
import { parseLine } from "../runtime/commands/line.ts";
import { failureOf, WorkflowError } from "../runtime/common/errors.ts";
import { writeAtomic } from "../runtime/common/files.ts";
import { bind } from "../runtime/pi/binding.ts";
import type { Outcome } from "../runtime/store/outcome.ts";
import { Widget } from "../runtime/ui/widget.ts";
import { type PiSetup, withScriptedModel, withUsersModel } from "./own-pi.ts";
import { PI_CLI } from "./paths.ts";
import type { Responder } from "./scripted-model/server.ts";

const FLAGS = { keep: null, real: null, "confirm-real": null };
const USAGE = "Usage: /workflow-test [--keep] [--real [--confirm-real]]";
const FILES = ["one.txt", "two.txt", "three.txt"];

const SOURCE = `export const meta = { name: "self-test", description: "Read a code from each file", phases: ["Read"] };
const schema = { type: "object", properties: { code: { type: "string" } }, required: ["code"] };
phase("Read");
return pipeline(
  args,
  (file) => agent(\`Read the file \${file} and give the code that it holds, exactly.\`, { label: file, schema, maxTurns: 4 }),
  (found) => found?.code.trim(),
);
`;

const ioOf = (pi: ExtensionAPI, ctx: ExtensionContext) => bind(pi, ctx, new Widget()).io;

const readTheFile: Responder = ({ prompt, lastToolResult }) =>
  lastToolResult === undefined
    ? { tool: "read", args: { path: FILES.find((file) => prompt.includes(file)) } }
    : { tool: "StructuredOutput", args: { code: lastToolResult } };

async function usersModelOnceConfirmed(ctx: ExtensionContext, isConfirmed: boolean): Promise<PiSetup> {
  if (!ctx.model) throw new WorkflowError("usage", "pi has no model. Choose one with /model.");
  const model = modelName(ctx.model);
  const question = `It runs ${FILES.length} short agents on ${model}, at your cost.`;
  if (!isConfirmed && !(await ctx.ui.confirm("Test with your own model?", question))) {
    throw new WorkflowError("not_approved", `Nothing has run. ${question} --confirm-real agrees to that.`);
  }
  const { extensions = [], apiKey } = parseArgs(process.argv.slice(2));
  const setup = await withUsersModel(ctx.cwd, extensions);
  return { ...setup, flags: [...setup.flags, "--model", model, ...(apiKey ? ["--api-key", apiKey] : [])] };
}

/** Gives what differed from the expected; nothing if the test passed. */
async function runIn(project: string, { flags, env }: PiSetup): Promise<string | undefined> {
  // Only an agent that really reads the files can know these.
  const codes = FILES.map(() => randomUUID().slice(0, 8));
  for (const [index, file] of FILES.entries()) writeAtomic(join(project, file), `${codes[index]}\n`);
  writeAtomic(join(project, ".pi", "workflows", "self-test.js"), SOURCE);

  const line = `/workflow run --json self-test ${JSON.stringify(FILES)}`;
  const { stdout, stderr, exitCode } = await execa(
    process.execPath,
    [PI_CLI, ...flags, "--approve", "--no-session", "-p", line],
    { cwd: project, env, stdin: "ignore", reject: false },
  );
  const { status, result, calls }: Partial<Outcome> = stdout.startsWith("{") ? JSON.parse(stdout) : {};
  const actual = { exitCode, status, result, completed: calls?.completed };
  const expected = { exitCode: 0, status: "completed", result: codes, completed: FILES.length };
  if (isDeepStrictEqual(actual, expected)) return undefined;
  return `Expected: ${JSON.stringify(expected)}\nGot:      ${JSON.stringify(actual)}\n${stderr}`;
}

async function selfTest(line: string, pi: ExtensionAPI, ctx: ExtensionContext): Promise<void> {
  const { flags, rest } = parseLine(line, FLAGS, 0);
  if (rest) throw new WorkflowError("usage", `"${rest}" is too much.`);
  if (flags.has("confirm-real") && !flags.has("real")) throw new WorkflowError("usage", "--confirm-real needs --real.");
  const real = flags.has("real") ? await usersModelOnceConfirmed(ctx, flags.has("confirm-real")) : undefined;

  const folder = mkdtempSync(join(tmpdir(), "workflow-self-test-"));
  const setup = real ?? (await withScriptedModel(readTheFile, join(folder, "agent")));
  const difference = await runIn(join(folder, "project"), setup).finally(() => {
    setup.close();
    if (!flags.has("keep")) rmSync(folder, { recursive: true, force: true });
  });
  const verdict = `The self-test ${difference ? "failed" : "passed"}, with ${real ? "your" : "the scripted"} model.`;
  const message = [verdict, difference, flags.has("keep") && `Kept: ${folder}`].filter(Boolean).join("\n");
  if (difference) ioOf(pi, ctx).fail(message, 1);
  else await ioOf(pi, ctx).show({ text: message });
}

export default function workflowTest(pi: ExtensionAPI): void {
  pi.registerCommand("workflow-test", {
    description: "Run a small workflow in a throw-away project, and check its outcome",
    getArgumentCompletions: (typed) => {
      const start = typed.lastIndexOf(" ") + 1;
      const flags = Object.keys(FLAGS).map((name) => `--${name}`);
      const matching = flags.filter((flag) => flag.startsWith(typed.slice(start)));
      return matching.map((flag) => ({ value: typed.slice(0, start) + flag, label: flag }));
    },
    handler: (line, ctx) =>
      selfTest(line, pi, ctx).catch((error) => {
        const { kind, message } = failureOf(error);
        ioOf(pi, ctx).fail(kind === "usage" ? `${message}\n${USAGE}` : message, 2);
      }),
  });
}
