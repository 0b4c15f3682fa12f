// The page's server on an engine in this process, and what tests do with a tab.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { servePage } from "../../runtime/web/server.ts";
import type { TestEngine } from "./engine.ts";

export function serve(engine: TestEngine, port = 0) {
  const sessionAnew = (io, work) => work({ ...engine.host, io, ask: io.ask, warn: io.warn, track() {} });
  return servePage({ ...engine.host, sessionAnew } as any, port);
}

/** The views that a report's file holds, by their name below the run. */
export function viewsIn(html: string): Record<string, any> {
  const views = JSON.parse(/<script type="application\/json" id="views">(.*?)<\/script>/s.exec(html)?.[1] ?? "");
  return Object.fromEntries(Object.entries(views).map(([path, view]) => [path.replace(/^runs\/\w+\//, ""), view]));
}

/** axe finds nothing serious in light or dark, and nothing sticks out at a phone's width. */
export async function assertUsable(page) {
  if (!(await page.evaluate("window.axe !== undefined")))
    await page.evaluate(readFileSync(new URL(import.meta.resolve("axe-core/axe.min.js")), "utf8"));
  const wide = page.viewportSize();
  for (const [colorScheme, viewport] of [
    ["dark", { width: 360, height: 740 }],
    ["light", wide],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.map(({ id, nodes: [{ html, failureSummary }] }) => `${id}: ${html} ${failureSummary}`),
      [],
    );
    assert.equal(await page.evaluate("document.documentElement.scrollWidth - innerWidth"), 0);
  }
}

/** Presses Tab until the focus is on the control, and then Enter. */
export async function pressByKeyboard(page, control) {
  await control.waitFor();
  for (let presses = 0; !(await control.evaluate((element) => element === document.activeElement)); presses++) {
    assert.ok(presses < 60, `Tab never reaches ${control}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}
