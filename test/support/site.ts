// A web site on loopback.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

type Page = string | { status?: number; headers?: Record<string, string>; body?: string | Uint8Array };

/** A page that is only text is served as HTML. `requests` lists the host and path of each request. */
export async function serve(owner: { after(cleanup: () => unknown): void }, pages: Record<string, Page>) {
  const requests: string[] = [];
  const server = createServer({ keepAliveTimeout: 0 }, ({ url = "", headers: { host = "" } }, response) => {
    requests.push(host.replace(/:\d+$/, "") + url);
    const page = pages[url] ?? { status: 404 };
    const { status = 200, headers = {}, body = "" } = typeof page === "string" ? { body: page } : page;
    response.writeHead(status, { "content-type": "text/html", ...headers }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  owner.after(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { port, url: `http://127.0.0.1:${port}`, pages, requests };
}
