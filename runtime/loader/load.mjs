// Loads the package. Node compiles no TypeScript under node_modules, and pi takes seconds for it, and then a second of
// each start for so many files. So the first start bundles them, and every later one reads that one file.
// Not imports, which would load all that these modules offer, such as streams and Web Crypto.
const { mkdirSync, readFileSync, renameSync, statSync, writeFileSync } = process.getBuiltinModule("node:fs");
const { createRequire, isBuiltin } = process.getBuiltinModule("node:module");
const { homedir } = process.getBuiltinModule("node:os");
const { dirname, join } = process.getBuiltinModule("node:path");
const { fileURLToPath } = process.getBuiltinModule("node:url");
const { Script } = process.getBuiltinModule("node:vm");

/** @typedef {typeof import("./entries.ts")} Entries */

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const NAME = join("pi-workflow-runtime", `${ROOT.replace(/\W/g, "_").slice(-100)}.js`);
/** The second is for an install that the user cannot write. Never the temp folder, where others could plant code. */
const PLACES = [join(ROOT, "node_modules", ".cache"), process.env.XDG_CACHE_HOME || join(homedir(), ".cache")].map(
  (folder) => join(folder, NAME),
);

const randomId = () => Math.random().toString(36).slice(2);

/** @type {Map<string, () => void>} */
const atExit = new Map();

/** @param {string} name */
function stampOf(name) {
  const stats = statSync(ROOT + name, { throwIfNoEntry: false });
  return `${stats?.size} ${stats?.mtimeMs}`;
}

/**
 * Its first line is a comment with its id, and the stamp of each file that it was made from.
 * @param {string} path
 */
function readFresh(path) {
  try {
    const source = readFileSync(path, "utf8");
    /** @type {{ id: string, root: string, stamps: [string, string][] }} */
    const { id, root, stamps } = JSON.parse(source.slice(2, source.indexOf("\n")));
    return root === ROOT && stamps.every(([name, stamp]) => stamp === stampOf(name)) ? { id, source, path } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} path
 * @param {string | Buffer} content
 */
function tryToKeep(path, content) {
  try {
    const draft = `${path}.${randomId()}`;
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(draft, content, { flush: true });
    renameSync(draft, path);
    return true;
  } catch {
    return false;
  }
}

async function findOrBuild() {
  for (const path of PLACES) {
    const kept = readFresh(path);
    if (kept) return kept;
  }
  const { script, inputs } = await (await import("./build.mjs")).bundle(ROOT);
  const id = randomId();
  const source = `//${JSON.stringify({ id, root: ROOT, stamps: inputs.map((name) => [name, stampOf(name)]) })}\n${script}`;
  return { id, source, path: PLACES.find((path) => tryToKeep(path, source)) ?? String(PLACES[0]) };
}

/**
 * V8's bytecode for what earlier processes ran, behind a line with the bundle's id and how much of it they had used.
 * @param {string} path
 * @param {string} id V8 itself would take the bytecode of any script of the same length.
 */
function readBytecode(path, id) {
  try {
    const bytes = readFileSync(path);
    const end = bytes.indexOf("\n");
    const [itsId, loads] = bytes.toString("utf8", 0, end).split(" ");
    return itsId === id ? { cachedData: bytes.subarray(end + 1), loads: Number(loads) } : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Some packages offer nothing to `require` by their name, though it can load their files.
 * @param {string} name
 */
export const requireAsImport = (name) =>
  createRequire(import.meta.url)(isBuiltin(name) ? name : fileURLToPath(import.meta.resolve(name)));

/**
 * Gives a new instance of the package's modules.
 * @param {string} role Processes of one role run the same code under the same flags, and so share their bytecode.
 * @param {Record<string, object>} [piModules] pi's own packages, which only a pi has.
 * @returns {Promise<Entries>}
 */
export async function load(role, piModules = {}) {
  const { id, source, path } = await findOrBuild();
  const bytecodePath = `${path}.${role}`;
  const known = readBytecode(bytecodePath, id);
  const script = new Script(source, { filename: path, cachedData: known?.cachedData });
  /** @type {Entries} */
  const entries = script.runInThisContext()((/** @type {string} */ name) => {
    if (!name.startsWith("@earendil-works/")) return requireAsImport(name);
    if (!piModules[name]) throw new Error(`${name} was imported where there is no pi.`);
    return piModules[name];
  });
  if (atExit.size === 0) process.once("exit", () => atExit.forEach((keep) => void keep()));
  atExit.set(role, () => {
    const loads = entries.loadCount();
    if (known && !script.cachedDataRejected && loads <= known.loads) return;
    tryToKeep(bytecodePath, Buffer.concat([Buffer.from(`${id} ${loads}\n`), script.createCachedData()]));
  });
  return entries;
}
