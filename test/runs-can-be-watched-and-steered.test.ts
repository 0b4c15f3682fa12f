// Real pi in tmux, driven by keys. Only the model is scripted.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { visibleWidth } from "@earendil-works/pi-tui";
import { Lab, plan, script, until } from "../dev/lab/lab.ts";
import { eventsIn } from "../dev/lab/runs.ts";
import { TerminalPi } from "../dev/lab/terminal-pi.ts";
import { indexRuns } from "../runtime/store/run-index.ts";

const lab = await Lab.open({ after }, { piSettings: { theme: "dark", quietStartup: true } });
const probe = lab.write(
  join(lab.home, "probe.ts"),
  `export default (pi) => {
    pi.on("session_start", (_event, ctx) => {
      ctx.ui.onTerminalInput((data) => data === "%" ? (ctx.ui.setTheme("light"), { consume: true }) : undefined)
    })
    pi.on("agent_settled", (_event, ctx) => ctx.ui.setStatus("probe", "The turn is over"))
  }`,
);
const pi = await TerminalPi.open(lab, { rows: 36, args: ["-e", probe] });

const WIDE = "審査 🚀 決済モジュールの認証をひとつずつ確認する長いラベル";
const HOSTILE = "\x1b[2J\x1b]2;taken\x07 esc";
const latest = () => indexRuns(lab.agentDir)[0];
const events = (type: string) => eventsIn(latest().dir, type);
const requestsFor = (name: string) => lab.agentRequests.filter(({ prompt }) => prompt === `Audit ${name}`);

lab.write("note.txt", "the text of the note");
lab.write("child.js", script(`phase("Dig"); return agent("Dig", { label: "digger" })`, { name: "helper" }));
lab.write(
  "audit.js",
  script(
    `phase("Find"); log(${JSON.stringify(HOSTILE)}); await workflow({ scriptPath: "child.js" })
phase("Audit")
const names = ${JSON.stringify(["broken", WIDE, HOSTILE, "steered", "skipped", "held", "late", "last"])}
await parallel(names.map((name) => () => agent("Audit " + name, { label: name })))
return "**All done**"`,
    { name: "audit-routes", phases: ["Find", "Audit"], pi: { maxAgents: 100 } },
  ),
);

const gates = Object.fromEntries(
  ["steered", "skipped", "held", "late", "last"].map((name) => [`Audit ${name}`, Promise.withResolvers<any>()]),
);
let isBroken = true;
lab.model.respond = ({ prompt, turn, messages }) => {
  if (prompt === "Audit broken" && isBroken) return { status: 400, error: "It broke" };
  if (prompt === "Audit steered" && turn === 0) return { tool: "read", args: { path: "note.txt" } };
  if (messages.at(-1)?.text === "Look at DELETE too") return { say: "DELETE is open" };
  return prompt === `Audit ${HOSTILE}` ? { say: HOSTILE } : gates[prompt]?.promise;
};

/** Every line of the border reaches the last column, so none was too wide or too narrow. */
function fits(screen: string, columns: number) {
  const boxed = screen.split("\n").filter((line) => /^[╭│╰]/.test(line));
  return boxed.length > 2 && boxed.every((line) => visibleWidth(line) === columns && /[╮│╯]$/.test(line));
}

async function holdsAtEveryWidth(...patterns: RegExp[]) {
  for (const columns of [40, 160, 80]) {
    await pi.resize(columns, 36);
    await until(async () => fits(await pi.sees(...patterns), columns), `a border of ${columns} columns`);
  }
}

async function select(label: string) {
  await pi.keys("f", "C-u");
  await pi.type(label);
  await pi.keys("Enter");
  await pi.sees(new RegExp(`Filter: ${label}`), new RegExp(`› . ${label}`), /esc all/);
}

async function approve() {
  await pi.sees(/› Run once/);
  await pi.keys("Enter");
}

test("subcommands, their words, flags and saved names complete", async () => {
  for (const [typed, offered] of [
    ["/workflow rep", /report +Write a run/],
    ["/workflow mode o", /once +For the next turn/],
    ["/workflow run --max-c", /--max-cost +<usd>/],
    ["/workflow run --model scripted/sm", /scripted\/small/],
    ["/workflow check review-c", /review-changes +\w/],
    ["/workflows la", /last +This repository's latest run/],
  ] as const) {
    await pi.type(typed);
    await pi.sees(offered);
    await pi.keys("C-u");
  }
});

test("the approval shows the plan and the script, takes a budget, and spends nothing before it is given", async () => {
  await pi.enter("/workflow run audit.js --concurrency 3");
  await holdsAtEveryWidth(/Authority +read-only/, /Warning +Large run/, /› Run once/, /Cancel/);
  await pi.keys("Down", "Down", "Enter");
  await holdsAtEveryWidth(/The script that will run/, /1 export const meta/);
  await pi.escape();
  await pi.keys("Down", "Enter");
  await pi.sees(/--max-cost <usd>/);
  await pi.enter("--max-cost 9");
  await pi.sees(/Budget +\$9\.00/);
  await pi.type("meant for the editor\r");
  await pi.sees(/⏎ again to choose/);
  assert.equal(lab.model.requests.length, 0);
  await approve();
});

test("the widget counts queued calls and shows the dollars and the warning at any width", async () => {
  for (const columns of [40, 160, 80]) {
    await pi.resize(columns, 36);
    await pi.sees(/▶ audit-routes/, /running \d+s · 4\/9/, /1 failed/, /\$0\.\d+ of \$9\.00/, /! Large run/);
  }
});

test("the inspector opens on the run, with failures first and the child nested", async () => {
  await pi.enter("/workflows");
  const screen = await pi.sees(/Phases/, /› ✗ broken .*It broke/, /Find.*\n│ {4}✓ helper.*\n│ {6}✓ Dig/, /○ last/);
  assert.ok(screen.indexOf("✗ broken") < screen.indexOf("● steered"));
  await holdsAtEveryWidth(/✓ 審査 🚀/, /✓ \\x1b\[2J.*taken\\x07 esc/, /of \$9\.00/);
  assert.notEqual(await pi.title(), "taken");
});

test("a change of theme recolours the open inspector", async () => {
  const border = async () => (await pi.screen({ colours: true })).split("\n").find((line) => line.includes("╭"));
  const before = await border();
  await pi.type("%");
  await until(async () => ![before, undefined].includes(await border()));
  await holdsAtEveryWidth(/✓ 審査 🚀/);
});

test("an agent opens to its prompt, model and live transcript, and can be steered", async () => {
  await select("steered");
  await pi.keys("Enter");
  await holdsAtEveryWidth(/Audit steered/, /scripted\/main/, /→ read/, /the text of the note/);
  await pi.keys("m");
  await pi.sees(/Message to steered/);
  await pi.enter("Look at DELETE too");
  await until(() => events("call_steered").some(({ text }) => text === "Look at DELETE too"));
  await pi.escape();
  await pi.escape();
  await pi.keys("p");
  await pi.sees(/paused/, /p resume/);
  await select("steered");
  await pi.keys("Enter");
  gates["Audit steered"].resolve({ say: "Nothing found" });
  await pi.sees(/✓ completed/, /Nothing found/, /» Look at DELETE too/, /Result.*\n│ DELETE is open/);
  await pi.escape();
});

test("a skip asks first, and a paused run starts nothing until it is resumed", async () => {
  await select("skipped");
  await pi.keys("k");
  await pi.sees(/Skip skipped\?/);
  await pi.keys("n", "k");
  await pi.sees(/Skip skipped\?/);
  assert.ok(!events("call_ended").some(({ status }) => status === "skipped"));
  await pi.keys("y");
  await pi.sees(/⊘ skipped/, /1 failed · 1 skipped/);
  assert.deepEqual(requestsFor("late"), []);
  await pi.keys("p");
  await until(() => requestsFor("late").length === 1);
});

test("a retry goes on in the same run and replays the rest, and stop ends it", async () => {
  const first = latest().runId;
  isBroken = false;
  await select("broken");
  await pi.keys("r");
  await pi.sees(/is still going/);
  await pi.keys("Enter");
  await approve();
  await pi.sees(/Phases/, /✓ broken/, /✓ steered/, /↺ 審査.*replayed/, /● held/);
  assert.equal(latest().runId, first);
  assert.equal(requestsFor(WIDE).length, 1);

  await pi.keys("x");
  await pi.sees(/Stop audit-routes/);
  await pi.keys("y");
  await pi.sees(/audit-routes · cancelled/, /4 cancelled/);
  assert.equal(events("run_ended")[0].status, "cancelled");
});

test("a stopped run is resumed from the inspector, and saved when it has completed", async () => {
  for (const gate of Object.values(gates)) gate.resolve({ say: "Fine" });
  await pi.keys("p");
  await approve();
  await pi.sees(/Phases/, /completed \d+s · 9\/9/, /s save/);
  await pi.keys("s");
  await pi.sees(/u user/);
  await pi.keys("u");
  await pi.sees(/Phases/, /s save/, /audit-routes\.js/);
  assert.ok(existsSync(join(lab.agentDir, "workflows", "audit-routes.js")));
});

test("past runs open to their outcome and their journal", async () => {
  await pi.keys("o");
  await holdsAtEveryWidth(/Outcome/, /\*\*All done\*\*/);
  await pi.escape();
  await pi.escape();
  await pi.sees(/✓ audit-routes +completed.*\$0/);
  await pi.keys("End", "Enter", "j", "f");
  await pi.enter("steered delete");
  await holdsAtEveryWidth(/call_steered/);
});

test("a setting is changed in place, and a bad value changes nothing", async () => {
  lab.settings({ $schema: "kept" });
  await pi.keys("4", "Down", "Enter");
  await pi.sees(/maxConcurrent for the user/);
  await pi.enter("many");
  await pi.sees(/Nothing was changed: maxConcurrent must be integer/);
  await pi.keys("Enter");
  await pi.enter("8");
  await holdsAtEveryWidth(/maxConcurrent: 8 .* user/);
  assert.deepEqual(JSON.parse(lab.read(join(lab.agentDir, "workflows.json"))), { $schema: "kept", maxConcurrent: 8 });
});

test("a saved workflow is launched from its tab, and /workflow-clear clears only the screen", async () => {
  lab.write(join(lab.agentDir, "workflows", "echo.js"), script(`return "Heard **" + args + "**"`, { name: "echo" }));
  await pi.keys("2");
  await select("echo");
  await pi.keys("r");
  await pi.sees(/Args for echo/);
  await pi.enter("a word");
  await approve();
  await pi.sees(/echo · completed/, /s save/);
  await pi.keys("q");
  await pi.sees(/✓ The workflow echo completed/, /Heard a word/, /echo · completed/, /\/workflows: 1 completed/);
  await pi.enter("/workflow-clear");
  await until(async () => !/echo · completed|\/workflows: /.test(await pi.screen()));
  assert.equal(indexRuns(lab.agentDir).length, 2);
});

test("a model's launch has its card, Escape refuses it, and the cards are there again after /reload", async () => {
  await pi.enter(
    plan({ tool: "workflow_run", args: { name: "echo", maxCostUsd: 2, confirmRun: true } }, { say: "Oh" }),
  );
  await pi.sees(/workflow echo · \$2\.00/, /› Run once/);
  await pi.escape();
  // pi refuses /reload during a turn.
  await pi.sees(/Refused \(not_approved\)/, /^ Oh/m, /The turn is over/);
  await pi.resize(80, 70);
  await pi.enter("/reload");
  await pi.sees(/Reloaded/, /▶ echo/, /✓ The workflow echo completed/);
  assert.equal(indexRuns(lab.agentDir).length, 2);
});

test("print mode in a terminal keeps the totals on its last line, and takes them away at the end", async (t) => {
  const own = await Lab.open(t);
  const gate = Promise.withResolvers<any>();
  own.model.respond = ({ prompt }) => (prompt === "Second" ? gate.promise : undefined);
  const path = own.write("two.js", script(`await agent("First"); return agent("Second")`));
  const terminal = await TerminalPi.launch(own, {
    columns: 40,
    rows: 40,
    args: ["-p", `/workflow run ${path} --max-cost 2`],
  });
  await terminal.sees(/✓ \[1\/1\] First.*\nrunning \d+s · 1\/2 · \$0\.\d+ of \$2\.00\s*$/);
  gate.resolve({ say: "The answer" });
  assert.doesNotMatch(
    await terminal.sees(/✓ \[2\/2\] Second.*\nThe workflow test completed/, /^The answer/m),
    /running/,
  );
});
