// Checking each agent's grep over the whole project would take time in the square of its size. So the cache has, for
// each folder that is often searched, its files' hashes and the greps that held for them. Only what differs is searched.
import { execFile } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { promisify } from "node:util";
import { Type } from "typebox";
import { checkPath, secretsOf } from "../../../policy/paths.ts";
import { patternFlagsOf, programOf, type Search, scopeFlagsOf } from "../../agents/tools/programs.ts";
import type { Observation } from "../../agents/turns.ts";
import { MIB } from "../../common/files.ts";
import { Format } from "../../common/format.ts";
import { hashJson, sha256 } from "../../common/hash.ts";
import { movePaths } from "../../common/paths.ts";
import type { Cache } from "../../store/cache.ts";
import { entriesOf } from "../../workspace/git.ts";
import { pathFrom } from "../../workspace/names.ts";
import { repositoryOf, trackedIn } from "../../workspace/tracked.ts";
import type { Environment } from "../environment.ts";

/** Fewer are made again sooner than their folder is hashed. */
const MIN_GREPS = 8;
/** They have to fit a command line. */
const MAX_CHANGED_FILES = 500;
const MAX_HASHED_BYTES = 4 * MIB;
const FILES_AT_ONCE = 200;
const IGNORE_FILES = [".gitignore", ".ignore", ".rgignore"];

const knownFormat = new Format(
  Type.Object({
    files: Type.Array(Type.Array(Type.String(), { minItems: 2, maxItems: 2 })),
    greps: Type.Array(Type.String()),
  }),
);

/** The files that a grep looks at. `folder` starts at the project. */
interface Scope {
  folder: string;
  glob: string | undefined;
}

/** The greps that held once, and how the files differ from then. */
interface Difference {
  greps: Set<string>;
  /** Changed or new. */
  changed: string[];
  /** Changed or gone. */
  lost: Set<string>;
}

const idOf = ({ input, cwd, hash }: Observation) => hashJson({ input, cwd, hash }).slice(0, 20);

export class Searches {
  readonly #env: Environment;
  readonly #cache: Cache;
  readonly #owner: string;
  readonly #differences = new Map<string, Promise<Difference | undefined>>();
  readonly #held = new Map<string, { scope: Scope; greps: Set<string> }>();
  readonly #hashes = new Map<string, { changedAt: number; hash: string }>();

  /** What one `owner` stores takes the place of what it stored before. */
  constructor(env: Environment, cache: Cache, owner: string) {
    this.#env = env;
    this.#cache = cache;
    this.#owner = owner;
  }

  /** False says nothing: the grep then has to be made. */
  async stillHolds(grep: Observation): Promise<boolean> {
    const scope = this.#scopeOf(grep);
    const key = this.#keyOf(scope);
    if (!this.#differences.has(key))
      this.#differences.set(
        key,
        this.#differenceIn(scope).catch(() => undefined),
      );
    const { greps, changed = [], lost = new Set() } = (await this.#differences.get(key)) ?? {};
    if (!greps?.has(idOf(grep))) return false;
    if (lost.size > 0 && (grep.files?.some((file) => lost.has(file)) ?? true)) return false;
    if (changed.length === 0) return true;
    const flags = ["--no-config", "--quiet", ...patternFlagsOf(grep.input as unknown as Search), "--"];
    // It exits with 1 if nothing matches. It would take a file named "-" for its input.
    return this.#ripgrep([...flags, ...changed.map((file) => `./${file}`)], scope).then(
      () => false,
      (error) => error.code === 1,
    );
  }

  /** These were seen in the checkout during this run. */
  noteHeld(observations: readonly Observation[]): void {
    for (const grep of observations.filter(({ tool }) => tool === "grep")) {
      const scope = this.#scopeOf(grep);
      const key = this.#keyOf(scope);
      const held = this.#held.get(key) ?? { scope, greps: new Set() };
      this.#held.set(key, held);
      held.greps.add(idOf(grep));
    }
  }

  /** Nobody knows which state of a file a grep saw if it has changed since `startedAt`, so such a file is left out. */
  async store(startedAt: number): Promise<void> {
    for (const [key, { scope, greps }] of this.#held) {
      const listed = greps.size >= MIN_GREPS && (await this.#filesIn(scope).catch(() => undefined));
      if (!listed) continue;
      const touched = listed.filter(({ changedAt }) => changedAt >= startedAt);
      if (touched.some(({ name }) => IGNORE_FILES.includes(basename(name)))) continue;
      const files = listed.filter(({ changedAt }) => changedAt < startedAt).map(({ name, hash }) => [name, hash]);
      this.#cache.put(key, "", { files, greps: [...greps] });
    }
  }

  #scopeOf({ input, cwd }: Observation): Scope {
    const { project } = this.#env;
    const folder = pathFrom(project, resolve(project, cwd, String(input.path ?? ".")));
    return { folder, glob: input.glob ? String(input.glob) : undefined };
  }

  #keyOf(scope: Scope): string {
    const { ceiling, project } = this.#env;
    return JSON.stringify(["searches", this.#owner, scope, movePaths(ceiling.files ?? null, project, ".")]);
  }

  async #differenceIn(scope: Scope): Promise<Difference | undefined> {
    const [entry] = this.#cache.entriesOf(this.#keyOf(scope), knownFormat);
    if (!entry) return undefined;
    entry.noteUse();
    const before = new Map(entry.value.files as [string, string][]);
    const today = new Map((await this.#filesIn(scope)).map(({ name, hash }) => [name, hash]));
    const changed = [...today.keys()].filter((name) => today.get(name) !== before.get(name));
    const lost = new Set([...before.keys()].filter((name) => today.get(name) !== before.get(name)));
    return changed.length > MAX_CHANGED_FILES ? undefined : { greps: new Set(entry.value.greps), changed, lost };
  }

  async #filesIn(scope: Scope) {
    const folder = join(this.#env.project, scope.folder);
    const top = repositoryOf(folder) ?? folder;
    const tracked = await trackedIn(top);
    const { stdout } = await this.#ripgrep(["--files", "--null", ...scopeFlagsOf(scope), "."], scope);
    const files: { name: string; hash: string; changedAt: number }[] = [];
    for (const listed of entriesOf(stdout)) {
      const path = join(folder, listed);
      const { changedAt, hash } = this.#hashOf(path);
      // A secret is withheld from a grep only while git does not track it.
      files.push({
        name: pathFrom(folder, path),
        hash: tracked.has(pathFrom(top, path)) ? hash : `?${hash}`,
        changedAt,
      });
      if (files.length % FILES_AT_ONCE === 0) await nextTurn();
    }
    return files;
  }

  #hashOf(path: string): { changedAt: number; hash: string } {
    const { size, ctimeMs: changedAt } = statSync(path);
    const known = this.#hashes.get(path);
    if (known?.changedAt === changedAt) return known;
    const hash = sha256(size > MAX_HASHED_BYTES ? `${size} ${changedAt}` : readFileSync(path)).slice(0, 20);
    this.#hashes.set(path, { changedAt, hash });
    return { changedAt, hash };
  }

  async #ripgrep(flags: string[], { folder }: Scope) {
    const { project, agentDir } = this.#env;
    const cwd = join(project, folder);
    checkPath(cwd, "search", { root: project, secrets: secretsOf(agentDir) });
    return promisify(execFile)(programOf("rg", agentDir), flags, { cwd, maxBuffer: 256 * MIB });
  }
}
