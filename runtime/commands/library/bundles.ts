import { failureOf, WorkflowError } from "../../common/errors.ts";
import { headline } from "../../common/text.ts";
import { testBundle } from "../../engine/dry/bundle-tests.ts";
import { storedScriptOf } from "../../engine/launch/plan.ts";
import { type Bundle, bundleOf, readBundle } from "../../library/bundle.ts";
import { isPath, keyOf, Library } from "../../library/discovery.ts";
import type { Script } from "../../script/parse.ts";
import { outcomeOf } from "../../store/outcome.ts";
import { openRun } from "../../store/stored-run.ts";
import { type Fact, factLines } from "../../ui/plan-text.ts";
import type { Reply } from "../io.ts";
import type { ParsedLine } from "../line.ts";
import { environmentOf, findRun, type Session } from "../session.ts";
import { childrenOf, describeNeeds, describeReadiness, givenToolsOf } from "./needs.ts";
import { chooseScope, saveScript, scopeFlagOf, writeReviewed } from "./write-file.ts";

interface Export {
  script: Script;
  bundle: Bundle;
}

function exportOfRun(reference: string, session: Session): Export {
  const run = openRun(findRun(reference, session).folder.dir);
  const script = storedScriptOf(run);
  const { status, result } = outcomeOf(run);
  const test = { name: `run ${run.record.runId}`, args: run.record.args ?? null };
  return {
    script,
    bundle: bundleOf(script, [status === "completed" ? { ...test, expected: result } : test], givenToolsOf(run)),
  };
}

/** A workflow's whole name comes before the start of a run's id. */
function exportOf(reference: string, library: Library, session: Session): Export {
  if (keyOf(reference) === "last") return exportOfRun(reference, session);
  try {
    const script = library.open(reference);
    return { script, bundle: bundleOf(script) };
  } catch (error) {
    const { kind, message } = failureOf(error);
    if (kind !== "not_found" || isPath(reference)) throw error;
    try {
      return exportOfRun(reference, session);
    } catch (runError) {
      const second = failureOf(runError);
      throw second.kind === "not_found"
        ? new WorkflowError(kind, `${second.message} ${message}`, { cause: runError })
        : runError;
    }
  }
}

export async function exportBundle({ words, flags }: ParsedLine, session: Session): Promise<Reply> {
  const library = new Library(session.places);
  const { script, bundle } = exportOf(words[0] as string, library, session);
  const path = library.pathOf(words[1] as string);
  await writeReviewed({ path, content: `${JSON.stringify(bundle, null, 2)}\n` }, flags, session);
  const children = [...new Set(childrenOf(script.tree).map(({ name }) => name))];
  const lines = [
    `Exported ${bundle.name} to ${path}`,
    `SHA-256 of its source: ${bundle.sourceHash}`,
    ...(bundle.tests.length > 0 ? ["It holds the run's args and result. Read them before you hand it on."] : []),
    ...(children.length > 0 ? [`Its children are not in it: ${children.join(", ")}. Export each by itself.`] : []),
  ];
  return { text: lines.join("\n") };
}

export async function importBundle({ words, flags }: ParsedLine, session: Session): Promise<Reply> {
  const env = await environmentOf(session);
  const { bundle, script } = readBundle(env.library.pathOf(words[0] as string));
  const { name, description } = script.meta;
  const { tools } = bundle.policy;
  const facts: Fact[] = [
    ["Does", headline(description, 300)],
    ["SHA-256", script.hash],
    ...describeNeeds(script.tree, script.meta, env),
    ["Ran with", tools ? `--tools ${tools.join(",")}, which you would have to give yourself` : ""],
    ...(await describeReadiness(script, env)),
    ...(await testBundle(bundle, script, session)).map((line): Fact => ["Dry test", line]),
  ];
  const details = factLines(facts);
  const question = `Import the workflow ${headline(name, 200)}?`;
  const scope = await chooseScope([question, ...details].join("\n"), flags, session);
  // Importing spends nothing and grants nothing. A person who chose the scope has been asked already.
  const review = { details, question: scopeFlagOf(flags) && question, isHarmless: true };
  const saved = await saveScript(script, { scope, ...review }, flags, session);
  return { text: [...details, ...saved].join("\n") };
}
