// Who may speak to the page's server: only its own page, in a browser that has been given the token.
import { randomBytes } from "node:crypto";
import type { MiddlewareHandler } from "hono";
import { PAGE_TOKEN_PREFIX } from "../../policy/secret-names.ts";
import { sha256 } from "../common/hash.ts";

const TICKET_LIFE_MS = 120_000;

const HEADERS = {
  "Cache-Control": "no-store",
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Referrer-Policy": "no-referrer",
  "X-Content-Type-Options": "nosniff",
  "X-Frame-Options": "DENY",
};

const secret = () => randomBytes(32).toString("base64url");

/**
 * The token is in no file, cookie or environment. A cookie would also go to every other port of this machine, where an
 * agent's code may be listening.
 */
export class Access {
  readonly token = PAGE_TOKEN_PREFIX + secret();
  /** Known once the server listens. */
  host = "";
  readonly #tickets = new Map<string, number>();

  get origin(): string {
    return `http://${this.host}`;
  }

  /** Stands for the token once. The browser is started with one, as any process can read another's arguments. */
  newTicket(): string {
    const ticket = secret();
    this.#tickets.set(sha256(ticket), Date.now() + TICKET_LIFE_MS);
    return ticket;
  }

  redeem(ticket: string): string | undefined {
    const expiry = this.#tickets.get(sha256(ticket)) ?? 0;
    this.#tickets.delete(sha256(ticket));
    return expiry > Date.now() ? this.token : undefined;
  }

  /** Refuses a name that merely resolves to this machine, and whatever another site sends. */
  ownSiteOnly(contentPolicy: string): MiddlewareHandler {
    return async (c, next) => {
      for (const [name, value] of Object.entries(HEADERS)) c.header(name, value);
      c.header("Content-Security-Policy", `${contentPolicy}; connect-src 'self'; frame-ancestors 'none'`);
      const { host, origin, "sec-fetch-site": site = "none", "sec-fetch-dest": destination } = c.req.header();
      if (host !== this.host) return c.json({ error: `This page is served only as ${this.origin}.` }, 403);
      // A link may lead to the page, which holds no data.
      const isVisit = c.req.method === "GET" && c.req.path === "/" && destination === "document";
      const isOwn = origin === undefined ? c.req.method === "GET" : origin === this.origin;
      if (isVisit || (isOwn && ["same-origin", "none"].includes(site))) return next();
      return c.json({ error: "Other sites may not use this page." }, 403);
    };
  }

  readonly withToken: MiddlewareHandler = async (c, next) =>
    // Hashes are compared, so that the time taken tells nothing.
    sha256(c.req.header("authorization") ?? "") === sha256(`Bearer ${this.token}`)
      ? next()
      : c.json({ error: "Open the address that the ui command printed." }, 401);
}
