export interface Numbered {
  serial: number;
  heard: number;
  body: unknown;
}

/**
 * One side of the talk about one job. A server that restarts forgets messages, and a client that reconnects repeats
 * them. A permit or a charge must arrive exactly once, so each is numbered and kept until the other side has heard it.
 */
export class ReliableChannel<Outgoing> {
  readonly #post: (message: Numbered) => void;
  readonly #deliver: (body: unknown) => void;
  #unheard: { serial: number; body: Outgoing }[] = [];
  #sent = 0;
  #heard = 0;

  constructor(post: (message: Numbered) => void, deliver: (body: unknown) => void) {
    this.#post = post;
    this.#deliver = deliver;
  }

  /** Whether the other side is known to have all that was sent. */
  get isHeard(): boolean {
    return this.#unheard.length === 0;
  }

  send(body: Outgoing): void {
    const message = { serial: ++this.#sent, body };
    this.#unheard.push(message);
    this.#post({ ...message, heard: this.#heard });
  }

  repeat(): void {
    for (const message of this.#unheard) this.#post({ ...message, heard: this.#heard });
  }

  receive({ serial, heard, body }: Numbered): void {
    if ((this.#unheard[0]?.serial ?? heard) <= heard)
      this.#unheard = this.#unheard.filter((message) => message.serial > heard);
    if (serial !== this.#heard + 1) return;
    this.#heard = serial;
    this.#deliver(body);
  }
}
