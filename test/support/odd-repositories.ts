// Odd repositories, and things to do in them. Each choice takes the next of a list of numbers, so a case can shrink.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { addFilter, at, type Checkout, git, initRepository, pathsBelow, put } from "./checkout.ts";

export type Pick = <T>(choices: readonly T[]) => T;

export function picker(numbers: number[]): Pick {
  let next = 0;
  return (choices) => choices[numbers[next++ % numbers.length] % choices.length];
}

const utf8 = (name: string) => Buffer.from(name).toString("latin1");
const NAMES = [
  "a.txt",
  "b.txt",
  "key",
  "run.log",
  "x.secret",
  "-dash",
  "two words",
  'q"\t*',
  "caf\xe9",
  utf8("東京.txt"),
];
const FOLDERS = [".", ".", "src", "src/deep", "test", "build", "d\xff"];
const RULES = ["*.log", "build/", "key", "!test/run.log", "/test/*", "deep"];
const MODES = [0o644, 0o644, 0o600, 0o755, 0o700, 0o664];

const anyPath = (pick: Pick) => join(pick(FOLDERS), pick(NAMES));
const anyContent = (pick: Pick, path: string) =>
  pick([`text of ${path}\nmore\n`, `dos ${path}\r\nmore\r\n`, `\0\xff binary ${path}`, "alike\n", ""]);

function tolerantly(work: () => unknown): void {
  try {
    work();
  } catch {
    // The name is taken by something of another type.
  }
}

function addFile(top: string, pick: Pick): void {
  const path = anyPath(pick);
  if (fs.lstatSync(at(top, path), { throwIfNoEntry: false })) return;
  fs.mkdirSync(at(top, dirname(path)), { recursive: true });
  if (pick([0, 0, 0, 0, 0, 1])) {
    fs.symlinkSync(at("", pick(NAMES)), at(top, path));
    return;
  }
  fs.writeFileSync(at(top, path), anyContent(pick, path), "latin1");
  fs.chmodSync(at(top, path), pick(MODES));
}

function addSubmodule({ top }: Checkout, isInitialised: boolean): void {
  const path = join(top, "vendor");
  put(path, "lib.txt", "library\n");
  initRepository(path);
  git(path, "add", ".");
  git(path, "commit", "-qm", "library");
  git(top, "add", "vendor");
  if (!isInitialised) for (const name of fs.readdirSync(path)) fs.rmSync(join(path, name), { recursive: true });
}

export function makeOdd(checkout: Checkout, pick: Pick): void {
  const { top } = checkout;
  put(top, ".gitignore", RULES.filter(() => pick([0, 1])).join("\n"));
  put(top, ".gitattributes", ["*.secret filter=shift", "*.txt text"].filter(() => pick([0, 1])).join("\n"));
  addFilter(top);
  for (let left = pick([4, 7, 10]); left > 0; left--) addFile(top, pick);
  const submodule = pick(["none", "none", "initialised", "uninitialised"]);
  if (submodule !== "none") addSubmodule(checkout, submodule === "initialised");
  checkout.commit();
  // Untracked or ignored files, an uncommitted edit, an empty folder and a private one.
  for (let left = pick([0, 1, 3]); left > 0; left--) addFile(top, pick);
  const edited = at(top, anyPath(pick));
  if (fs.lstatSync(edited, { throwIfNoEntry: false })?.isFile()) fs.appendFileSync(edited, "uncommitted\n");
  if (pick([0, 1])) fs.mkdirSync(at(top, pick(FOLDERS)), { recursive: true });
  if (pick([0, 1])) tolerantly(() => fs.chmodSync(at(top, pick(FOLDERS.slice(2))), 0o700));
}

export interface Operation {
  name: string;
  run(top: string): void;
}

/** Something to do with what is in this folder now. */
export function anyOperation(folder: string, pick: Pick): Operation {
  const all = pathsBelow(folder).filter((path) => !/(^|\/)\.git/.test(path));
  const ofType = (is: string) => all.filter((path) => fs.lstatSync(at(folder, path))[is]());
  const orElse = (paths: string[]) => pick(paths.length > 0 ? paths : ["absent"]);
  const [file, directory, some] = [ofType("isFile"), ofType("isDirectory"), all].map(orElse);
  const [path, other, mode] = [anyPath(pick), pick([...FOLDERS.slice(2), "spec", "key"]), pick(MODES)];
  const [content, target] = [anyContent(pick, `new ${path}`), pick(NAMES)];
  const into = (top: string, to: string) => {
    fs.mkdirSync(at(top, dirname(to)), { recursive: true });
    return at(top, to);
  };
  const operations: Record<string, (top: string) => unknown> = {
    [`write ${path}`]: (top) => fs.writeFileSync(into(top, path), content, "latin1"),
    [`append to ${file}`]: (top) => fs.appendFileSync(fs.realpathSync.native(at(top, file), "buffer"), "appended\n"),
    [`remove ${some}`]: (top) => fs.rmSync(at(top, some), { recursive: true }),
    [`move ${some} to ${path}`]: (top) => fs.renameSync(at(top, some), into(top, path)),
    [`move ${file} to ${other}`]: (top) => fs.renameSync(at(top, file), into(top, other)),
    [`move ${directory} to ${other}`]: (top) => fs.renameSync(at(top, directory), into(top, other)),
    [`copy ${file} to ${path}`]: (top) => fs.copyFileSync(at(top, file), into(top, path), fs.constants.COPYFILE_EXCL),
    [`chmod ${mode.toString(8)} ${file}`]: (top) => fs.chmodSync(at(top, file), mode),
    [`link ${path} to ${target}`]: (top) => fs.symlinkSync(at("", target), into(top, path)),
    [`mkdir ${other}`]: (top) => fs.mkdirSync(into(top, other)),
    "git mv test spec": (top) => git(top, "mv", "test", "spec"),
    "git checkout -- .": (top) => git(top, "checkout", "--", "."),
    "git reset --hard": (top) => git(top, "reset", "--hard"),
  };
  const name = pick(Object.keys(operations));
  return { name, run: operations[name] };
}
