// Resume and rerun reuse a call whose prompt and options are the same. So build each prompt from its own item alone.
export const meta = {
  name: "resume-safe-calls",
  description: "Check each Markdown file against the code, with calls that resume and rerun can reuse",
  whenToUse: 'Takes a folder (default "."), or {"path": …, "date": …}',
  phases: ["Find", "Check"],
};

const MAX_FILES = 200;

const folder = (typeof args === "string" ? args : args?.path) || ".";

phase("Find");
const files = await agent.files([`${folder}/**/*.md`, "!**/CHANGELOG.md"]);

phase("Check");
const results = await pipeline(files.slice(0, MAX_FILES), (file, _, index) =>
  agent(
    // No position, total or date: with any of them, one new file or a new day would change every prompt.
    `Read "${file}", and check the commands, paths, options and defaults that it names against the code.
List each statement that is no longer true, with its line and the path:line that contradicts it.`,
    // A label plays no part in matching a call, so it may hold anything.
    { label: `check:${file} (${index + 1}/${files.length})`, schema: { type: "array", items: { type: "string" } } },
  ),
);

return {
  // A script has no clock, since a replay could not repeat its reading. A date comes in through args.
  date: args?.date ?? null,
  checked: results.flatMap((stale, index) => (stale ? [{ file: files[index], stale }] : [])),
  notChecked: files.filter((_, index) => !results[index]),
};
