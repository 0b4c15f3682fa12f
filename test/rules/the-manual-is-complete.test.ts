import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { test } from "node:test";
import { PACKAGE_ROOT } from "../../dev/paths.ts";
import { COMMANDS } from "../../runtime/commands/table.ts";
import { DEFAULT_SETTINGS } from "../../runtime/library/settings.ts";
import { EVENTS } from "../../runtime/store/events.ts";

const pages = (...patterns) => globSync(patterns, { cwd: PACKAGE_ROOT });
const proseOf = (page) => readFileSync(resolve(PACKAGE_ROOT, page), "utf8").replace(/^ *```.*?^ *```/gms, "");

/** As GitHub makes them from the headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );

/** The names that no code span of those pages has as whole words. */
function unnamed(names, pattern) {
  const spans = pages(pattern).flatMap((page) => proseOf(page).match(/`[^`]+`/g) ?? []);
  return names.filter((name) => !spans.some((span) => new RegExp(`[\` |]${name}[\` |]`).test(span)));
}

test("every relative link of the manual leads to a file, and to a heading that it has", () => {
  const links = pages("README.md", "CHANGELOG.md", "docs/**/*.md").flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?![a-z]+:)([^)\s]+)\)/g)].map(([, target]) => ({ page, target })),
  );
  const isBroken = ({ page, target }) => {
    const [path, anchor] = target.split("#");
    const file = join(PACKAGE_ROOT, path ? join(dirname(page), path) : page);
    return !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  };
  assert.ok(links.length > 0, "no link was found");
  assert.deepEqual(links.filter(isBroken), []);
});

test("the reference names every subcommand, flag, setting and journal event", () => {
  const names = COMMANDS.map(({ name }) => name);
  const firstWords = names.map((name) => name.split(" ")[0]);
  const flags = COMMANDS.flatMap((command) => Object.keys(command.flags).map((flag) => `--${flag}`));
  const missing = {
    fromCommands: unnamed(firstWords, "docs/reference/commands.md"),
    fromSettings: unnamed(Object.keys(DEFAULT_SETTINGS), "docs/reference/settings.md"),
    fromTroubleshooting: unnamed(Object.keys(EVENTS), "docs/reference/troubleshooting.md"),
    fromAnyPage: unnamed([...names, ...flags], "docs/reference/*.md"),
  };
  assert.deepEqual(missing, { fromCommands: [], fromSettings: [], fromTroubleshooting: [], fromAnyPage: [] });
});
