// How the processes of one user share a provider that takes few requests at once. The first to fill it would keep every
// place, as its next request leaves the moment that a reply ends. So each that is short of room notes in a file how much
// it has, and no other takes more than one above that.
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Clock } from "../../common/clock.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "../../common/files.ts";
import { sha256 } from "../../common/hash.ts";

export const SHARE_EVERY_MS = 1000;
/** An older note is that of a process which has died or is suspended. */
const NOTE_LIFE_MS = 5 * SHARE_EVERY_MS;

/** A note that cannot be written or read costs only fairness. */
function orNothing<Value>(work: () => Value): Value | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export class FairShare {
  readonly #dir: string;
  readonly #prefix: string;
  readonly #name: string;
  readonly #clock: Clock;

  constructor(agentDir: string, model: string, clock: Clock) {
    this.#dir = join(agentDir, "workflow-shares");
    this.#prefix = sha256(model).slice(0, 16);
    this.#name = `${this.#prefix}-${randomUUID()}`;
    this.#clock = clock;
  }

  /** `room` is how many requests this process may have open, if it wants more. Gives the most that is its share. */
  exchange(room: number | undefined): number {
    const now = this.#clock.now();
    if (room === undefined) this.leave();
    else
      orNothing(() => {
        mkdirSync(this.#dir, { recursive: true, mode: PRIVATE_FOLDER });
        writeFileSync(join(this.#dir, this.#name), JSON.stringify({ room, at: now }), { mode: PRIVATE_FILE });
      });
    const names = orNothing(() => readdirSync(this.#dir)) ?? [];
    const rooms = names
      .filter((name) => name.startsWith(this.#prefix) && name !== this.#name)
      .flatMap((name) => orNothing(() => this.#roomIn(join(this.#dir, name), now)) ?? []);
    return Math.min(...rooms) + 1;
  }

  leave(): void {
    orNothing(() => rmSync(join(this.#dir, this.#name), { force: true }));
  }

  #roomIn(path: string, now: number): number | undefined {
    const { room, at } = JSON.parse(readFileSync(path, "utf8"));
    if (Math.abs(now - at) <= NOTE_LIFE_MS && room >= 0) return Number(room);
    rmSync(path);
    return undefined;
  }
}
