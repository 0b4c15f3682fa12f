export const meta = {
  name: "migrate",
  description: "Make one change in each of many files, with a plan, a review and your tests",
  whenToUse: 'For a migration or a codemod. Takes {"files": "src/**/*.js", "task": "Use ES modules", "gate": "npm test"}, and may take a "plan". {file} in the gate stands for each file',
  phases: [
    { title: "Prepare", detail: "List the files, and run the gate on them as they are" },
    { title: "Plan", detail: "One agent plans, and you approve" },
    { title: "Change", detail: "One agent a file, until the gate passes" },
    { title: "Review", detail: "Another agent checks each change" },
    { title: "Fix", detail: "Only where the review finds a problem" },
    { title: "Check", detail: "Run the gate on the whole" },
  ],
  pi: {
    permissions: { write: true, shell: true },
    onConflict: "resolve",
    inputSchema: {
      type: "object",
      properties: {
        files: { type: ["string", "array"], items: { type: "string" }, minItems: 1 },
        task: { type: "string", pattern: "\\S" },
        gate: { type: "string", pattern: "\\S" },
        plan: { type: "string", pattern: "\\S" },
      },
      required: ["files", "task", "gate"],
      additionalProperties: false,
    },
  },
};

const EDIT = "Edit the plan";
const QUOTED = /'([^']*)'|"((?:[^"\\$`]|\\[^\n])*)"|\\(.)/g;
const GATE_TIMEOUT_MS = 30 * 60_000;
const TOOLS = ["read", "grep", "find", "ls", "edit", "write", "apply_patch"];
const HEADINGS = {
  failed: "Not migrated",
  doubtful: "Changed, but not passed by a review",
  fixed: "Fixed after review",
  migrated: "Migrated",
  unneeded: "Needed no change",
};

const task = args.task.trim();
const gate = args.gate.trim().replace(/(["'])\{file\}\1/g, "{file}");
const isPerFile = gate.includes("{file}");
// Without the word that names a file, a test runner takes them all.
const wholeGate = isPerFile ? wordsOf(gate).filter((word) => !word.includes("{file}")).join(" ").replace(/ --$/, "") : gate;

phase("Prepare");
const files = await listFiles();
// A bad gate or name must show before anything is paid for.
const gates = new Map(files.map((file) => [file, gateFor(file)]));
await checkGate();

phase("Plan");
const plan = args.plan?.trim() ?? (await approve(await makePlan()));
if (plan === null) return "The plan was declined, so no file was changed. Launch again with a clearer task, or with a plan of your own.";

// All prompts start alike, so that the provider's cache holds the plan.
const brief = `The migration: ${task}\n\nIts plan:\n${plan}`;
const cut = new Set();
// Apart from the items' results, which a sample shows to a person.
const originalsOfEdited = new Map();
const items = await pipeline(files, async (file) => ({ file, ...(await migrate(file)) }), { key: (file) => file });

phase("Check");
const remaining = await agent.files(files, { label: "find" });
const results = await Promise.all(files.map((file, index) => afterMerge(file, items[index])));
if (results.every(({ state }) => state === "failed")) throw new Error(report("The gate was not run on the whole."));
const after = await runGate(wholeGate, "gate:whole").catch((error) => ({ exitCode: 1, stdout: error.message, stderr: "" }));
if (after.exitCode !== 0) throw new Error(report(`\`${wholeGate}\` fails on the whole.\n${tailOf(after)}`));
return report(`\`${wholeGate}\` passes on the whole.`);

async function listFiles() {
  // pi's editor completes a path with "@" before it.
  const spellings = (pattern) => [...new Set([pattern, pattern.replace(/^@(?=.)/, "")])];
  const patterns = [args.files].flat().map((pattern) => pattern.trim());
  const found = await agent.files(patterns.flatMap(spellings), { label: "find" });
  for (const pattern of patterns.filter((pattern) => !pattern.startsWith("!") && !found.includes(pattern))) {
    const own = patterns.length === 1 ? found : await agent.files(spellings(pattern), { label: `find:${pattern}` });
    if (own.length === 0) throw new Error(`No file matches ${JSON.stringify(pattern)}, so no agent was started.`);
  }
  if (found.length === 0) throw new Error("Every file is excluded, so no agent was started.");
  return found;
}

/** The command with its quoted parts blanked, at their lengths. */
function bareOf(command) {
  return command.replace(QUOTED, (text) => "_".repeat(text.length));
}

/** As they are typed. */
function wordsOf(command) {
  return [...bareOf(command).matchAll(/\S+/g)].map(({ 0: word, index }) => command.slice(index, index + word.length));
}

function gateFor(file) {
  const path = file.replace(/^-/, "./-");
  if (/^[\w./@+-]+$/.test(path)) return gate.replaceAll("{file}", path);
  if (bareOf(gate).split("{file}").length < gate.split("{file}").length)
    throw new Error(`The name ${JSON.stringify(file)} cannot stand inside the gate's quotes, so no agent was started. Put {file} outside them.`);
  return gate.replaceAll("{file}", () => `'${path.replaceAll("'", "'\\''")}'`);
}

/** Plain words start their program. Anything more is for a shell, which only shellMode "sandboxed" allows. */
function runGate(command, label) {
  const needsShell = /[|&;<>()$`*?"'\\\n]|\{\S*,|\[.*\]|(^|\s)[~#]|^(\w+=|!)/.test(bareOf(command));
  const unquoted = (_text, single, double, escaped) => single ?? escaped ?? double.replace(/\\([\\"$`])/g, "$1");
  const words = wordsOf(command).map((word) => word.replace(QUOTED, unquoted));
  return agent.exec(needsShell ? ["bash", "-c", command] : words, { label, timeoutMs: GATE_TIMEOUT_MS, discardChanges: true });
}

/** A file's own gate, such as a lint rule, may fail until that file is migrated. It only has to start. */
async function checkGate() {
  const command = gates.get(files[0]);
  const before = await runGate(command, "gate:before");
  const isRefused = before.stderr.includes("[workflow-policy.json]");
  if (before.exitCode === 0 || (isPerFile && !isRefused && ![126, 127].includes(before.exitCode))) return;
  const advice = isRefused ? "If it passes for you, allow what its last line names" : "Make it pass";
  throw new Error(`\`${command}\` fails before any change, so no agent was started. ${advice}, and launch again.\n${tailOf(before)}`);
}

/** Neither this prompt nor the question names the files, so both are kept when the job is widened. */
async function makePlan() {
  const made = await agent(
    `Plan this migration: ${task}

Find the code that it concerns. Read a few files that differ, and what they share. Then write the rules for agents that will each migrate one file, all at once:
what to change, with a short example, what to leave, and how to edit any shared file. \`${gate}\` must pass after each file alone.
Answer with the rules only, in at most 25 lines. A person will read and approve them.`,
    { label: "plan" },
  );
  if (!made) throw new Error("The planning agent failed, so no file was changed.");
  log(`The plan is for ${files.length === 1 ? "one file" : `${files.length} files`}: ${some(files, 40)}`);
  return made;
}

/** Null if it is declined. */
async function approve(proposed) {
  const question = `Migrate by this plan?\n\n${proposed}\n\nTask: ${task}\nGate: ${gate}`;
  const answer = await agent.askUser(question, { label: "approve", schema: { enum: [true, false, EDIT] }, default: true });
  if (answer !== EDIT) return answer ? proposed : null;
  const schema = { type: "string", pattern: "\\S", default: proposed };
  return (await agent.askUser("Correct the plan. The agents follow it as you leave it.", { label: "edit", schema })).trim();
}

/** Null for a file that is gone, or is not UTF-8. */
async function textOf(file, existing) {
  return existing.includes(file) ? agent.read(file, { label: `read:${file}`, nullIfNotText: true }).catch(() => null) : null;
}

async function migrate(file) {
  phase("Change");
  const original = await textOf(file, files);
  const change = await agent(
    `${brief}

Migrate the file ${JSON.stringify(file)}. Other agents have the other files: edit a shared file only as far as this one needs.
\`${gates.get(file)}\` runs when you answer, and must pass. Never weaken a test to get there.`,
    {
      label: `change:${file}`,
      tools: TOOLS,
      gate: gates.get(file),
      schema: {
        type: "object",
        properties: {
          hasEdited: { type: "boolean", description: "Whether you have edited any file" },
          summary: { type: "string", description: "What you changed, or why nothing, in one sentence" },
        },
        required: ["hasEdited", "summary"],
      },
    },
  ).catch(noteCut(file));
  if (!change) return { state: "failed", note: whyNoAnswer(file) };
  const { hasEdited, summary } = change;
  const isEdited = (await textOf(file, await agent.files(file, { label: `find:${file}` }))) !== original;
  if (!hasEdited && !isEdited) return { state: "unneeded", note: summary };
  if (isEdited) originalsOfEdited.set(file, original);
  return review(file, summary);
}

async function review(file, summary) {
  const answer = await agent(
    `${brief}

Review the migration of ${JSON.stringify(file)}. Read the file, and the diff against HEAD, part of which may be the user's own work.
List only what is wrong or missing for this file, and any test that was weakened, each with its place and its fix.
Other files are not migrated yet. An empty list means that it is ready.`,
    {
      label: `review:${file}`,
      phase: "Review",
      tools: ["read", "grep", "git"],
      schema: {
        type: "object",
        properties: { problems: { type: "array", items: { type: "string" } } },
        required: ["problems"],
      },
    },
  ).catch(noteCut(file));
  if (!answer) return { state: "doubtful", note: `not reviewed, as ${whyNoAnswer(file)}` };
  if (answer.problems.length === 0) return { state: "migrated", note: summary };
  const fix = await agent(
    `${brief}

A review of the migrated ${JSON.stringify(file)} found:
${answer.problems.map((found) => `- ${found}`).join("\n")}

Check each against the code, as a reviewer can be wrong, and fix those that hold. Say in a sentence what you fixed and what you left.`,
    { label: `fix:${file}`, phase: "Fix", tools: TOOLS, gate: gates.get(file) },
  ).catch(noteCut(file));
  if (!fix) return { state: "doubtful", note: `not fixed, as ${whyNoAnswer(file)}: ${answer.problems.join("; ")}` };
  return { state: "fixed", note: fix };
}

/** A call that the budget refuses rejects. What the file has had so far is paid for, and belongs in the report. */
function noteCut(file) {
  return (error) => {
    if (error.kind !== "budget_exhausted") throw error;
    cut.add(file);
    return null;
  };
}

function whyNoAnswer(file) {
  return cut.has(file) ? "the budget ran out" : "its agent failed";
}

/** A change whose conflict was not resolved is kept apart, which leaves its file as it was. */
async function afterMerge(file, item) {
  if (!item) return { file, state: "failed", note: "it met an error, which the outcome lists" };
  const isApart = originalsOfEdited.has(file) && (await textOf(file, remaining)) === originalsOfEdited.get(file);
  return isApart ? { file, state: "failed", note: "its conflict with other work was not resolved" } : item;
}

function report(verdict) {
  const among = (...states) => results.filter(({ state }) => states.includes(state));
  const section = ([state, heading]) =>
    among(state).length > 0 ? [`## ${heading}`, among(state).map(({ file, note }) => `- \`${file}\`: ${note.replace(/\s+/g, " ")}`).join("\n")] : [];
  const done = among("migrated", "fixed", "unneeded").length;
  return [`${done} of ${files.length} files are done. ${verdict}`, ...Object.entries(HEADINGS).flatMap(section)].join("\n\n");
}

function tailOf({ stdout, stderr }) {
  return [stdout, stderr].map((text) => text.trim().slice(-1000)).filter(Boolean).join("\n");
}

function some(paths, most) {
  return paths.slice(0, most).join(", ") + (paths.length > most ? ` and ${paths.length - most} more` : "");
}
