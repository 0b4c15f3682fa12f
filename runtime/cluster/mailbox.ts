// One peer's place on the server: a stream of envelopes, and a subscription by which the others can tell that it is there.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { type Failure, messageOf } from "../common/errors.ts";
import { duration, headline } from "../common/text.ts";
import { type Envelope, parseEnvelope } from "./protocol.ts";
import { type Cluster, connectionOptionsOf, PASSWORD_VARIABLE } from "./server.ts";

/** BullMQ's keys start with it too. */
export const KEY_PREFIX = "pi-workflow";
/** Stands for whichever workers take jobs. */
export const ANY_WORKER = "workers";

const LOOK_MS = 500;
/** Long enough for a peer to come back after the server has. */
const ABSENCE_MS = 5000;
const CLOSE_MS = 1000;
/** What a dead peer leaves on the server goes by itself. */
const KEEP_SECONDS = 3600;
const READ_AT_ONCE = 500;

type Unsigned<Each> = Each extends Envelope ? Omit<Each, "from"> : never;

export interface MailboxOwner {
  receive(envelope: Envelope): void;
  /** Envelopes and jobs may have been lost. */
  repeat(): void;
  /** Those whom it depends on just now. */
  awaited(): string[];
  lose(peer: string): void;
  /** The server cannot be used. The mailbox goes on trying. */
  onServerFailure(failure: Failure): void;
}

export class Mailbox {
  readonly id = randomBytes(8).toString("hex");
  /** For short commands, ours and BullMQ's. */
  readonly redis: Redis;
  readonly #cluster: Cluster;
  readonly #owner: MailboxOwner;
  readonly #reader: Redis;
  readonly #presence: Redis;
  /** Packs have a connection of their own, so that a cancel never waits behind one. */
  readonly #bulk: Redis;
  readonly #stored = new Set<string>();
  readonly #timer = setInterval(() => this.#look(), LOOK_MS);
  /** These count looks, not time: a laptop that wakes up has not been let down. */
  #absences = new Map<string, number>();
  #silence = 0;
  #trouble = "it does not answer";
  #isLooking = false;
  #owesRepeat = false;
  #isClosed = false;
  readonly ready: Promise<unknown>;

  constructor(cluster: Cluster, owner: MailboxOwner) {
    this.#cluster = cluster;
    this.#owner = owner;
    const connect = (lazyConnect = false) =>
      new Redis({ ...connectionOptionsOf(cluster), lazyConnect }).on("error", (error) => this.#noteTrouble(error));
    try {
      [this.redis, this.#reader, this.#presence, this.#bulk] = [connect(), connect(), connect(), connect(true)];
    } catch (error) {
      clearInterval(this.#timer);
      throw error;
    }
    this.redis.once("ready", () => this.redis.on("ready", () => owner.repeat()));
    this.ready = this.#presence.subscribe(this.#keyOf(this.id));
    this.ready.catch((error) => this.#refuse(error));
    void this.#read();
  }

  get isConnected(): boolean {
    return this.redis.status === "ready";
  }

  async setWorking(isWorking: boolean): Promise<void> {
    await this.#presence[isWorking ? "subscribe" : "unsubscribe"](this.#keyOf(ANY_WORKER));
  }

  async absentOf(peers: string[]): Promise<string[]> {
    const counts = (await this.redis.pubsub("NUMSUB", ...peers.map((peer) => this.#keyOf(peer)))).flat();
    return peers.filter((_, index) => Number(counts[index * 2 + 1]) === 0);
  }

  post(to: string, envelope: Unsigned<Envelope>): void {
    const stream = this.#keyOf(to, "mail");
    const text = JSON.stringify({ ...envelope, from: this.id });
    Promise.all([this.redis.xadd(stream, "*", "letter", text), this.redis.expire(stream, KEEP_SECONDS)]).catch(
      (error) => {
        this.#owesRepeat = true;
        this.#noteTrouble(error);
      },
    );
  }

  /** `make` is called only if the server does not have it. */
  async store(name: string, make: () => Promise<Buffer>): Promise<void> {
    const key = this.#keyOf(this.id, name);
    this.#stored.add(key);
    if (!(await this.#bulk.expire(key, KEEP_SECONDS))) await this.#bulk.set(key, await make(), "EX", KEEP_SECONDS);
  }

  /** Null if the server has lost it. Of one that is too large, one byte too many is read. */
  async fetch(owner: string, name: string, maxBytes: number): Promise<Buffer | null> {
    const bytes = await this.#bulk.getrangeBuffer(this.#keyOf(owner, name), 0, maxBytes);
    return bytes.length > 0 ? bytes : null;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    // Commands keep their order, so this also waits for the last envelopes.
    const tidied = this.redis.unlink(this.#keyOf(this.id, "mail"), ...this.#stored).catch(() => {});
    if (this.isConnected) await Promise.race([tidied, sleep(CLOSE_MS, undefined, { ref: false })]);
    for (const connection of [this.redis, this.#reader, this.#presence, this.#bulk]) connection.disconnect();
  }

  /** Channels know nothing of databases, so the number is part of the name. */
  #keyOf(...names: string[]): string {
    return [KEY_PREFIX, this.#cluster.queue, `db${this.redis.options.db}`, ...names].join(":");
  }

  async #read(): Promise<void> {
    const stream = this.#keyOf(this.id, "mail");
    while (!this.#isClosed) {
      try {
        const read = await this.#reader.xread("COUNT", READ_AT_ONCE, "BLOCK", 0, "STREAMS", stream, "0");
        const entries = read?.[0]?.[1] ?? [];
        for (const [, [, text = ""]] of entries) this.#open(text);
        if (entries.length > 0) await this.#reader.xdel(stream, ...entries.map(([id]) => id));
      } catch (error) {
        this.#noteTrouble(error);
        await sleep(LOOK_MS, undefined, { ref: false });
      }
    }
  }

  #open(text: string): void {
    let envelope: Envelope;
    try {
      envelope = parseEnvelope(JSON.parse(text), "An envelope");
    } catch {
      // It names no job that could be failed for it.
      return;
    }
    if (!this.#isClosed) this.#owner.receive(envelope);
  }

  #look(): void {
    const { address, waitSeconds } = this.#cluster;
    if (++this.#silence * LOOK_MS > waitSeconds * 1000 + LOOK_MS) {
      const waited = duration(waitSeconds * 1000);
      const message = `The cluster's server at ${address} could not be used for ${waited}: ${this.#trouble}. Start it, or fix the cluster setting.`;
      this.#silence = 0;
      this.#owner.onServerFailure({ kind: "cluster", message });
    }
    if (!this.isConnected) this.#absences.clear();
    if (this.#isLooking || !this.isConnected) return;
    this.#isLooking = true;
    this.absentOf([...new Set([this.id, ...this.#owner.awaited()])])
      .then((absent) => this.#note(absent))
      .catch((error) => this.#noteTrouble(error))
      .finally(() => {
        this.#isLooking = false;
      });
  }

  #note(absent: string[]): void {
    // A server that answers but takes no envelopes, as when it is full, is as good as none.
    if (this.#owesRepeat) {
      this.#owesRepeat = false;
      this.#owner.repeat();
    } else [this.#silence, this.#trouble] = [0, "it does not answer"];
    const waitMs = this.#cluster.waitSeconds * 1000;
    const others = absent.filter((peer) => peer !== this.id);
    this.#absences = new Map(others.map((peer) => [peer, (this.#absences.get(peer) ?? 0) + 1]));
    for (const [peer, looks] of this.#absences)
      if (looks * LOOK_MS > (peer === ANY_WORKER ? waitMs : Math.min(waitMs, ABSENCE_MS))) this.#owner.lose(peer);
  }

  #noteTrouble(error: unknown): void {
    // A name with several addresses fails with no message of its own.
    this.#trouble = headline(messageOf(error instanceof AggregateError ? error.errors[0] : error), 200);
    if (/^(WRONGPASS|NOAUTH|NOPERM|ERR (AUTH|DB index))/.test(this.#trouble)) this.#refuse(error);
  }

  /** Waiting would not help. */
  #refuse(error: unknown): void {
    if (this.#isClosed) return;
    const said = messageOf(error)
      .replace(/^NOAUTH.*/s, "it wants a password")
      .replace(/\.$/, "");
    const message = `The cluster's server at ${this.#cluster.address} refused this pi (${headline(said, 120)}). Check cluster.url and ${PASSWORD_VARIABLE}.`;
    this.#owner.onServerFailure({ kind: "cluster", message });
  }
}
