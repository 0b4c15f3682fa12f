// Where the programs are that a command needs, with their libraries and package caches. The sandbox shows no other folder.
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join } from "node:path";
import { isInside } from "../../../policy/paths.ts";
import { hasSecretName } from "../../../policy/secret-names.ts";
import { TOOLCHAIN_LOCATIONS } from "../../../policy/shell-env.ts";
import { words } from "../../common/text.ts";
import { withheldAmong } from "../../workspace/withheld.ts";

const SYSTEM = words(
  "/usr /etc /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /snap /var/lib/gems",
  "/opt/homebrew /opt/local /opt/google /opt/rh /opt/hostedtoolcache /home/linuxbrew/.linuxbrew",
);
/** Tools look for these in $XDG_CACHE_HOME, which is another folder in the sandbox. */
export const SHARED_CACHES = words("ms-playwright puppeteer Cypress node pypoetry/virtualenvs");
const IN_HOME = [
  ...words(
    ".nvm .volta .fnm .nodenv .bun .local/share/fnm .local/share/pnpm .asdf .tool-versions .local/share/mise",
    ".pyenv .virtualenvs .local/lib .local/pipx .local/share/pipx .local/share/virtualenvs",
    ".local/share/uv/python .local/share/uv/tools .rustup .sdkman/candidates .jdks .m2/repository .m2/wrapper",
    ".rbenv .rvm .gem .local/share/gem .nuget/packages .ghcup .opam .pub-cache/hosted .pub-cache/git",
    "Library/pnpm Library/Python Library/Java Library/Caches/ms-playwright Library/Caches/pypoetry/virtualenvs",
  ),
  ...SHARED_CACHES.map((name) => `.cache/${name}`),
];
/** A build needs the mirror that these name, but they may have its password too. */
const SETTINGS_IN_HOME = words(".m2/settings.xml .config/go/env");
const SETTINGS_IN_TOOLCHAIN = words("etc/npmrc npmrc pip.conf .condarc gitconfig environment conf/settings.xml");
const MAX_SCRIPT_BYTES = 256 * 1024;

function attempt<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
const pathsIn = (value = "") => value.split(delimiter).filter(isAbsolute);
const realOf = (path: string) => attempt(() => realpathSync.native(path));
const entriesIn = (folder: string) => attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
const mayHoldCredential = (file: string) =>
  /auth|token|passw|secret|key|:\/\/[^/\s]*@/i.test(attempt(() => readFileSync(file, "utf8")) ?? "");

/** By its real path. */
export const programOnPath = (name: string): string | undefined =>
  pathsIn(process.env.PATH)
    .map((folder) => realOf(join(folder, name)))
    .find(Boolean);

/** With a folder of programs comes the installation around it. A project has bin and lib too, but also a .git. */
function installationOf(bin: string): string[] {
  const prefix = dirname(bin);
  if (basename(prefix) === "node_modules") return [prefix];
  const has = (name: string) => existsSync(join(prefix, name));
  const isInstallation = (has("lib") || has("libexec")) && !has(".git") && basename(prefix) !== ".local";
  return /^s?bin$/.test(basename(bin)) && isInstallation ? [prefix] : [];
}

/** The programs that links in the folder lead to. Anybody may have written a checkout, so there only Python counts. */
function linkedFrom(bin: string, isInCheckout: boolean): string[] {
  return entriesIn(bin).flatMap((entry) => {
    const target = entry.isSymbolicLink() && realOf(join(bin, entry.name));
    if (!target || (isInCheckout && !/^(python|pypy)[\d.]*$/.test(basename(target)))) return [];
    const stats = statSync(target);
    const packages = /^.*?\/node_modules(?=\/)/.exec(target) ?? [];
    return stats.isFile() && stats.mode & 0o111 ? [target, ...packages, ...installationOf(dirname(target))] : [];
  });
}

/** Root can read what only root may, and in a container everybody is root. */
function privateIn(folder: string): string[] {
  return entriesIn(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isSymbolicLink()) return [];
    const isPublic = ((attempt(() => statSync(path).mode) ?? 4) & 0o004) !== 0;
    if (!isPublic || (entry.isFile() && hasSecretName(entry.name)))
      return process.getuid?.() === 0 || isPublic ? [path] : [];
    return entry.isDirectory() ? privateIn(path) : [];
  });
}
let privateInEtc: string[] | undefined;

/** The secrets that lie at the top of a folder which is shown, as ~/.gem/credentials does. */
export function secretsAtTopOf(folder: string): string[] {
  const named = entriesIn(folder).filter(({ name }) => name === ".git" || hasSecretName(name));
  const settings = SETTINGS_IN_TOOLCHAIN.map((name) => join(folder, name)).filter(mayHoldCredential);
  return [...named.map(({ name }) => join(folder, name)), ...settings];
}

export interface Toolchains {
  /** By their real paths. */
  shown: string[];
  /** Inside those. */
  hidden: string[];
  /** The other names by which programs ask for them. */
  links: [name: string, real: string][];
}

interface Surroundings {
  env: Record<string, string>;
  home: string;
  /** The user's own files, which may be another machine's. */
  checkout: string;
  project: string;
  cwd: string;
  /** No toolchain may be one of these, or hold one. */
  guarded: string[];
}

export async function findToolchains({
  env,
  home,
  checkout,
  project,
  cwd,
  guarded,
}: Surroundings): Promise<Toolchains> {
  const leavesCheckout = (path: string) =>
    isInside(checkout, path) &&
    !isInside(checkout, realOf(path) ?? path) &&
    !existsSync(join(path, "..", "pyvenv.cfg"));
  // A copy of a virtual environment still starts the interpreter of the original.
  const environments = [...new Set([cwd, project, checkout])]
    .flatMap((folder) => entriesIn(folder).map(({ name }) => join(folder, name)))
    .flatMap((folder) => (existsSync(join(folder, "pyvenv.cfg")) ? join(folder, "bin") : []));
  const bins = [...new Set([...pathsIn(env.PATH), ...environments])].filter(
    (bin) => realOf(bin) && !leavesCheckout(bin),
  );
  const cargo = env.CARGO_HOME ?? join(home, ".cargo");
  const settings = [...SETTINGS_IN_HOME.map((name) => join(home, name)), join(cargo, "config.toml")];
  const wanted = [
    ...SYSTEM,
    ...IN_HOME.map((name) => join(home, name)),
    ...["bin", "registry", "git"].map((name) => join(cargo, name)),
    ...pathsIn(env.GOPATH ?? join(home, "go")).map((folder) => join(folder, "pkg", "mod")),
    ...settings.filter((file) => !mayHoldCredential(file)),
    ...TOOLCHAIN_LOCATIONS.flatMap((name) => pathsIn(env[name])).filter((path) => !leavesCheckout(path)),
    ...bins.flatMap((bin) => [bin, ...installationOf(bin), ...installationOf(realOf(bin) ?? bin)]),
    ...bins.filter((bin) => !/^(\/usr)?\/s?bin$/.test(bin)).flatMap((bin) => linkedFrom(bin, isInside(checkout, bin))),
  ];
  const found = [...new Set(wanted)].flatMap((name): [string, string][] => {
    const real = realOf(name);
    const isSafe = real && (SYSTEM.includes(name) || !guarded.some((folder) => isInside(real, folder)));
    return isSafe && !hasSecretName(real) ? [[name, real]] : [];
  });
  const reals = [...new Set(found.map(([, real]) => real))].sort();
  const isNested = (path: string) => {
    const holder = reals.findLast((other) => path.startsWith(`${other}/`));
    return holder !== undefined && !guarded.some((folder) => isInside(holder, folder) && isInside(folder, path));
  };
  const shown = reals.filter((real) => !isNested(real));

  // People keep scripts of their own in these, some with a token in them.
  const scripts = bins.filter((bin) => isInside(checkout, bin) || [home, join(home, ".local")].includes(dirname(bin)));
  const secretScripts = await Promise.all(
    scripts.map(async (bin) => {
      const folder = realOf(bin) ?? bin;
      const names = entriesIn(folder).map(({ name }) => name);
      return (await withheldAmong(folder, names, { root: folder }, MAX_SCRIPT_BYTES)).map((name) => join(folder, name));
    }),
  );
  privateInEtc ??= privateIn("/etc");
  return {
    shown,
    hidden: [...privateInEtc, ...shown.flatMap(secretsAtTopOf), ...secretScripts.flat()],
    links: found.filter(([name, real]) => name !== real && !SYSTEM.includes(name)).sort(),
  };
}
