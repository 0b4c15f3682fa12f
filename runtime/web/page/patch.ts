// git's patch, as files and numbered lines. A patch that was cut short for its size still reads.

export interface DiffLine {
  kind: "added" | "removed" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

export interface DiffFile {
  path: string;
  /** As in "new file", "binary" or "renamed from a.ts". */
  notes: string[];
  hunks: { heading: string; lines: DiffLine[] }[];
}

/** git quotes a name that has a quote, a backslash or a control character. */
function unquoted(name: string): string {
  const escapes: Record<string, string> = { t: "\t", n: "\n", r: "\r" };
  if (!name.startsWith('"')) return name;
  return name
    .slice(1, -1)
    .replace(/\\(\d{3}|.)/g, (_, code) =>
      /^\d/.test(code) ? String.fromCharCode(Number.parseInt(code, 8)) : (escapes[code] ?? code),
    );
}

function noteOf(line: string): string[] {
  if (/^(---|\+\+\+|index|similarity|dissimilarity|(rename|copy) to) /.test(line)) return [];
  if (/^(Binary files|GIT binary patch)/.test(line)) return ["binary"];
  return [
    line
      .replace(/^deleted file.*/, "deleted")
      .replace(/ mode 100644$/, (mode) => (line.startsWith("new file") ? "" : mode)),
  ];
}

function hunkOf(text: string): DiffFile["hunks"][number] {
  const [heading = "", ...rest] = text.split("\n");
  let [, before = 0, after = 0] = /^@@ -(\d+)\S* \+(\d+)/.exec(heading)?.map(Number) ?? [];
  const lines = rest.map((raw): DiffLine => {
    const text = raw.slice(1).replace(/\r$/, "");
    if (raw.startsWith("+")) return { kind: "added", text, after: after++ };
    if (raw.startsWith("-")) return { kind: "removed", text, before: before++ };
    if (raw.startsWith(" ")) return { kind: "same", text, before: before++, after: after++ };
    return { kind: "note", text: raw.replace(/^\\ /, "") };
  });
  return { heading, lines };
}

function fileOf(text: string): DiffFile {
  const [head = "", ...hunks] = text.split(/\n(?=@@ )/);
  const [first = "", ...rest] = head.replace(/(?<=\nGIT binary patch)\n.*/s, "").split("\n");
  if (!first.startsWith("diff --git ")) return { path: text, notes: [], hunks: [] };
  // Unless it is renamed, the line has the same name twice.
  const names = first.slice("diff --git ".length);
  const renamed = rest.find((line) => /^(rename|copy) to /.test(line))?.replace(/^\w+ to /, "");
  const path = renamed ? unquoted(renamed) : unquoted(names.slice(0, (names.length - 1) / 2)).slice(2);
  return { path, notes: rest.flatMap(noteOf), hunks: hunks.map(hunkOf) };
}

export const parsePatch = (patch: string): DiffFile[] =>
  patch
    .replace(/\n+$/, "")
    .split(/\n+(?=diff --git )/)
    .filter(Boolean)
    .map(fileOf);
