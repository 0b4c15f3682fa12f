// Makes docs/inspector.png from a real run in real pi, under the scripted model. It needs tmux and Chromium:
//   tsx dev/inspector-picture.ts
import { join } from "node:path";
import { launchBrowser } from "./browser.ts";
import { Lab, script } from "./lab/lab.ts";
import { TerminalPi } from "./lab/terminal-pi.ts";
import { PACKAGE_ROOT } from "./paths.ts";
import type { ModelRequest, Step } from "./scripted-model/script.ts";
import { drawTerminal } from "./terminal-html.ts";

const ROUTES = "pay cart login orders search refund profile invoice user admin upload export tokens webhook".split(" ");
const SLOW = ["user", "admin", "upload"];
const FINDINGS = [
  "No auth check on DELETE",
  "Every handler calls requireAuth",
  "The id in the path is trusted unchecked",
  "Guarded by the router's middleware",
];

const SOURCE = script(
  `phase("Find")
const files = (await agent("List the route files", { label: "find routes" })).split(" ")
return pipeline(files,
  (file) => agent("Audit " + file, { label: "audit:" + file, phase: "Audit" }),
  (finding, file) => finding && agent("Verify " + file, { label: "verify:" + file, phase: "Verify" }))`,
  {
    name: "audit-routes",
    description: "Find routes with no auth check",
    phases: ["Find", "Audit", "Verify", "Report"],
  },
);

const fileOf = (route: string) => `src/${route}.ts`;

function respond({ prompt, turn }: ModelRequest): Step | Promise<Step> {
  const index = ROUTES.findIndex((route) => prompt.endsWith(fileOf(route)));
  const route = ROUTES[index];
  if (!route) return { say: ROUTES.map(fileOf).join(" ") };
  if (turn === 0) return { tool: "grep", args: { pattern: "requireAuth", path: fileOf(route) }, ms: 400 * index };
  if (route === "pay") return { say: " " };
  if (SLOW.includes(route) || (prompt.startsWith("Verify") && index > 6)) return new Promise(() => {});
  return { say: FINDINGS[index % FINDINGS.length], ms: 1500 };
}

const lab = await Lab.open({ after() {} }, { piSettings: { theme: "dark" } });
const browser = await launchBrowser();
try {
  for (const route of ROUTES) lab.write(fileOf(route), "router.get('/', requireAuth, handle)\n");
  lab.write("audit-routes.js", SOURCE);
  lab.model.respond = respond;
  const pi = await TerminalPi.open(lab, { columns: 100, rows: 25 });
  await pi.enter("/workflow run audit-routes.js --max-cost 5");
  await pi.sees(/Run once/);
  await pi.keys("Enter");
  await pi.sees(/Audit 11\/14/, /Verify 6\/10/);
  await pi.enter("/workflows");
  await pi.sees(/Phases/);
  await pi.keys("Down");
  await pi.sees(/m steer/);

  // The inspector alone: pi's footer below it has the path of the throw-away project.
  const plain = (await pi.screen()).split("\n");
  const [top, bottom] = [/Runs +Saved/, /\? keys/].map((pattern) => plain.findIndex((line) => pattern.test(line)));
  const page = await browser.newPage({ deviceScaleFactor: 1 });
  await page.setContent(drawTerminal(await pi.screen({ colours: true }), { from: top, to: (bottom ?? 0) + 1 }));
  await page.locator("pre").screenshot({ path: join(PACKAGE_ROOT, "docs", "inspector.png") });
} finally {
  await browser.close();
  await lab.close();
}
