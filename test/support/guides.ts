// Follows a page of the manual from top to bottom, as a reader does:
//
//   ```pi     is typed into pi            choose **Yes**   picks that row of a dialog
//   ```sh     runs in a shell             press **y**      presses that key
//   ```js     is saved under the path that the text before it gives      enter **text**   answers a prompt with it
//   ```text   must be in what has come since the last action, in that order. "…" stands for anything
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { type Lab, until } from "../../dev/lab/lab.ts";
import { TerminalPi } from "../../dev/lab/terminal-pi.ts";
import { PACKAGE_ROOT } from "../../dev/paths.ts";

/** So tall and wide that nothing scrolls away or wraps. */
const SIZE = { columns: 160, rows: 180 };
const PI_BANNER = /escape interrupt/;
const BLOCK = /^( *)```(\w*)\n(.*?)^\1```$/gms;
const VARYING = [
  /(?<=(Run:|of|apply|resume|status) )[a-z0-9]{8}\b/g,
  /(?<=process )\d+|\bd\d+\b|(?<=until ).*?\d(?=: )/g,
  /\$[\d.]+( \+ ~\$[\d.]+)?|[\d.]+k?(?= tokens)|(?<=· )(\d+m ?)?\d+m?s\b/g,
];

export const pageOf = (path: string) => readFileSync(join(PACKAGE_ROOT, path), "utf8");

export const blocksOf = (page: string) =>
  [...page.matchAll(BLOCK)].map(({ 0: whole, 1: indent, 2: language, 3: body, index }) => ({
    language,
    body: body.replace(new RegExp(`^${indent}`, "gm"), "").trimEnd(),
    start: index,
    end: index + whole.length,
  }));

/** Without frames and spacing, and with ids, times and amounts masked. */
const plainLines = (text: string) =>
  text
    .split("\n")
    .map((line) => line.replace(/[│╭╮╰╯─\s]+/g, " ").trim())
    .map((line) => VARYING.reduce((masked, pattern) => masked.replace(pattern, "#"), line))
    .filter(Boolean);

function firstMissing(shown: string, output: string): string | undefined {
  const lines = plainLines(output).values();
  return plainLines(shown).find((line) => {
    if (line === "…") return false;
    const parts = line.split(/ ?… ?/).map((part) => part.replace(/[^\w\s]/g, "\\$&"));
    const pattern = new RegExp(`^${parts.join(".*")}$`);
    return !lines.some((candidate) => pattern.test(candidate));
  });
}

export class Reader {
  /** What each shell block has exited with. */
  readonly exitCodes: (number | undefined)[] = [];
  readonly #lab: Lab;
  #terminal: TerminalPi | undefined;
  #screenBefore: string[] = [];
  #shellOutput = "";

  constructor(lab: Lab) {
    this.#lab = lab;
  }

  /** `deeds` has what the page tells the reader to do in words, and what befalls them, by a phrase of the page. */
  async follow(page: string, deeds: Record<string, () => unknown> = {}) {
    const prose = page.replace(BLOCK, (block) => " ".repeat(block.length));
    const steps: { start: number; run: () => unknown }[] = [];
    for (const [phrase, run] of Object.entries(deeds)) {
      const start = prose.search(phrase.replaceAll(" ", "\\s+"));
      assert.notEqual(start, -1, `The page no longer says "${phrase}".`);
      steps.push({ start, run });
    }
    for (const { 1: verb, 2: what, index } of prose.matchAll(/\b(choose|press|enter)\s+\*\*(.+?)\*\*/gis)) {
      const run = { choose: () => this.choose(what), press: () => this.#press(what), enter: () => this.#answer(what) };
      steps.push({ start: index, run: run[verb.toLowerCase()] });
    }
    for (const { index } of prose.matchAll(/\bstart\s+pi\b/gi)) steps.push({ start: index, run: () => this.startPi() });
    for (const { language, body, start } of blocksOf(page)) {
      const path = [...prose.slice(0, start).matchAll(/save this as `(.+?)`/g)].at(-1)?.[1];
      const run = {
        pi: () => this.type(body),
        sh: () => this.shell(body),
        js: () => this.#lab.write(path, `${body}\n`),
        text: () => this.sees(body),
      }[language];
      assert.ok(run, `A reader cannot follow a block of "${language}".`);
      steps.push({ start, run });
    }
    for (const { run } of steps.sort((a, b) => a.start - b.start)) await run();
    // On a screen that has scrolled every line is new, so an earlier step's output could have stood in.
    if (this.#terminal) assert.match(await this.#terminal.screen(), PI_BANNER, "The page needs a taller screen.");
  }

  /** A pi that is still open gets a new session. */
  async startPi() {
    if (this.#terminal) {
      await this.#terminal.enter("/new");
      await this.#waitFor((screen) => /New session started\s+─/.test(screen), "a new session");
    } else this.#terminal = await TerminalPi.open(this.#lab, SIZE);
    this.#screenBefore = [];
  }

  async closeTerminal() {
    await this.#terminal.hangUp();
    this.#terminal = undefined;
  }

  async type(line: string) {
    await this.#noteScreen();
    await this.#terminal.enter(line);
  }

  async choose(label: string) {
    const words = label.replace(/\s+/g, " ");
    const selectedIn = (screen: string) => /^ *[›→] (.*)$/m.exec(screen)?.[1].trim();
    let screen = await this.#waitFor((now) => new RegExp(`^[ ›→]+${words} *$`, "m").test(now), `the choice "${words}"`);
    while (selectedIn(screen) !== words) {
      const before = selectedIn(screen);
      await this.#terminal.keys("Down");
      screen = await this.#waitFor((now) => selectedIn(now) !== before, "the next choice");
    }
    await this.#noteScreen();
    await this.#terminal.keys("Enter");
  }

  async shell(commands: string) {
    const { project: cwd, env } = this.#lab;
    const options = { cwd, env, extendEnv: false, stdin: "ignore", all: true, reject: false } as const;
    const { all, exitCode } = await execa("sh", ["-ec", commands], options);
    this.#shellOutput = all;
    this.exitCodes.push(exitCode);
    return exitCode;
  }

  async sees(shown: string) {
    const hasCome = (screen: string) => !firstMissing(shown, this.#newsIn(screen));
    const output = this.#terminal
      ? this.#newsIn(await this.#waitFor(hasCome, "the output").catch(() => this.#terminal.screen()))
      : this.#shellOutput;
    const missing = firstMissing(shown, output);
    assert.equal(missing, undefined, `The page shows "${missing}", but the reader gets:\n${output.trim()}`);
  }

  async #answer(text: string) {
    await this.#waitFor((screen) => /enter submit/.test(screen), "a prompt");
    await this.type(text);
  }

  async #press(key: string) {
    const name = key.toLowerCase();
    // A dialog names its keys in its last line.
    const hint = new RegExp(`(^ | {2})${name.replace("+", "\\+")} \\w`, "m");
    await this.#waitFor((screen) => hint.test(screen), `the key ${key}`);
    await this.#noteScreen();
    await this.#terminal.keys(name.replace("ctrl+", "C-"));
  }

  /** Each look starts a process, so it looks less often than `TerminalPi.sees`. */
  async #waitFor(isThere: (screen: string) => boolean, what: string) {
    let screen = "";
    const look = async () => {
      await sleep(250);
      screen = await this.#terminal.screen();
      return isThere(screen);
    };
    await until(look, what, 120_000).catch(() => assert.fail(`The screen never showed ${what}:\n${screen.trim()}`));
    return screen;
  }

  async #noteScreen() {
    this.#screenBefore = (await this.#terminal.screen()).split("\n");
  }

  /** The screen from the first line that has changed, so that an earlier step's output cannot stand in. */
  #newsIn(screen: string) {
    const lines = screen.split("\n");
    const first = lines.findIndex((line, index) => line !== this.#screenBefore[index]);
    return first < 0 ? "" : lines.slice(first).filter(Boolean).join("\n");
  }
}
