import { duration, headline } from "../common/text.ts";
import type { Listing } from "../views/listing.ts";

export function ago(time: string): string {
  const age = Math.max(1000, Date.now() - Date.parse(time));
  return `${age >= 48 * 3_600_000 ? `${Math.floor(age / 86_400_000)}d` : duration(age).replace(/(?<=[hm])\d+[ms]$/, "")} ago`;
}

const section = (title: string, lines: string[]) =>
  lines.length > 0 ? [[title, ...lines.map((line) => `  ${line}`)].join("\n")] : [];

export function describeLibrary({ workflows, skipped, runs, warnings }: Listing): string {
  const saved = workflows.flatMap(({ name, description, whenToUse, source, path, shadows }) => [
    `${name} (${source === "bundled" ? source : `${source}: ${path}`})`,
    `  ${headline(description, 300)}`,
    ...(whenToUse ? [`  When: ${headline(whenToUse, 300)}`] : []),
    ...shadows.map((shadowed) => `  Shadows ${shadowed}`),
  ]);
  const recent = runs.map(({ runId, status, name, createdAt, error }) =>
    [runId, status.padEnd(16), error ?? `${name}, ${ago(createdAt ?? "")}`].join("  "),
  );
  return [
    ...section("Workflows", saved),
    ...section(
      "Skipped",
      skipped.map(({ reason }) => reason.split("\n")[0] ?? ""),
    ),
    ...section("Recent runs", recent),
    ...section("Settings", warnings),
  ].join("\n\n");
}
