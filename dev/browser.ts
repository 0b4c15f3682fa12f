// Chromium, for the page's tests, its benchmark and the pictures in the docs.
import { type Browser, chromium } from "playwright-core";
import { programOnPath } from "../runtime/agents/shell/toolchains.ts";

export const CHROMIUM =
  process.env.CHROMIUM ??
  ["chromium", "chromium-browser", "google-chrome"].map((name) => programOnPath(name)).find(Boolean);

export const NO_CHROMIUM = "Install Chromium, or name a Chrome in the variable CHROMIUM.";

export function launchBrowser(): Promise<Browser> {
  if (!CHROMIUM) throw new Error(NO_CHROMIUM);
  return chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu"] });
}
