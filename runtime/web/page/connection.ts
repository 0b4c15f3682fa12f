// The page's line to its server. A report has none: its views are in its file.
import type { Stamps } from "../server.ts";
import { Cell } from "./cell.ts";
import { moveTo, route } from "./route.ts";

const RETRY_MS = 1000;
/** A busy run changes all the time. */
const MIN_REFRESH_MS = 300;
/** A hidden tab keeps its title true, but holds no request: a browser has only six for all tabs. */
const HIDDEN_REFRESH_MS = 15_000;

export const embedded: Record<string, unknown> | undefined =
  JSON.parse(document.getElementById("views")?.textContent ?? "null") ?? undefined;
export const isReport = embedded !== undefined;

export const connection = new Cell<"open" | "lost" | "refused">("open");
/** Undefined until the server has given those of the screen that is shown. */
export const stamps = new Cell<Stamps | undefined>(isReport ? { page: "", notices: 0 } : undefined);

export class Refusal extends Error {
  /** 0 if the server did not answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }

  /** The same request may do once the server is back. */
  get isPassing(): boolean {
    return this.status === 0 || this.status === 401;
  }
}

export async function request<Reply>(path: string, body?: object, signal?: AbortSignal): Promise<Reply> {
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}`, "content-type": "application/json" };
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  // Under the page's own policy, a browser would send "Origin: null".
  const [response, reply] = await fetch(path, { headers, signal, referrerPolicy: "same-origin", ...sent })
    .then(async (response) => [response, await response.json()] as const)
    .catch(() => {
      throw new Refusal(0, "The page's server does not answer.");
    });
  if (!response.ok) throw new Refusal(response.status, reply.error);
  return reply;
}

/** Takes the token out of the address, where it would get into bookmarks and screenshots. */
async function signIn(): Promise<void> {
  const { token, ticket, run } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!token && !ticket) return;
  moveTo(...(run ? ["runs", run] : []));
  const given = token ?? (await request<{ token: string }>("/ticket", { ticket }).catch(() => undefined))?.token;
  // An address from before a restart must not sign the other tabs out.
  const probe =
    given &&
    (await fetch("/api/notices", { headers: { authorization: `Bearer ${given}` } }).then(
      ({ ok }) => ok,
      () => false,
    ));
  if (given && probe) localStorage.setItem("token", given);
}

const sleep = (milliseconds: number) => new Promise((wake) => setTimeout(wake, milliseconds));

function watchedBy([screen, ...rest]: string[]): string {
  return rest.slice(0, screen === "runs" ? 1 : screen === "compare" ? 2 : 0).join();
}

async function follow(watched: string, signal: AbortSignal): Promise<void> {
  for (let seen = ""; !signal.aborted; ) {
    const query = new URLSearchParams({ runs: watched, seen: document.hidden ? "" : seen });
    const news = await request<Stamps>(`/api/news?${query}`, undefined, signal).catch((error: Refusal) => error);
    if (signal.aborted) return;
    if (news instanceof Refusal) {
      connection.value = news.status === 401 ? "refused" : "lost";
      seen = "";
    } else {
      connection.value = "open";
      if (seen !== JSON.stringify(news)) stamps.value = news;
      seen = JSON.stringify(news);
    }
    await sleep(document.hidden ? HIDDEN_REFRESH_MS : seen ? MIN_REFRESH_MS : RETRY_MS);
  }
}

export async function connect(): Promise<void> {
  let [watched, following] = [watchedBy(route.value), new AbortController()];
  function restart(): void {
    following.abort();
    following = new AbortController();
    void follow(watched, following.signal);
  }
  route.onChange(() => {
    if (watched === watchedBy(route.value)) return;
    watched = watchedBy(route.value);
    stamps.value = undefined;
    restart();
  });
  document.addEventListener("visibilitychange", restart);
  addEventListener("hashchange", signIn);
  await signIn();
  restart();
}
