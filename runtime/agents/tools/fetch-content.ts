import { lookup } from "node:dns";
import { get as getHttp, type IncomingMessage } from "node:http";
import { get as getHttps } from "node:https";
import type { LookupFunction } from "node:net";
import { MIMEType } from "node:util";
import { createUnzip } from "node:zlib";
import { defineTool } from "@earendil-works/pi-coding-agent";
import { convert } from "html-to-text";
import { Type } from "typebox";
import type { Authority } from "../../../policy/guard.ts";
import { checkAddress, checkUrl } from "../../../policy/hosts.ts";

const MAX_REDIRECTS = 5;
const MAX_BYTES = 5 * 1024 * 1024;
const TIMEOUT_MS = 30_000;
const PAGE_LENGTH = 40_000;
const TEXT_TYPE = /^text\/|json|xml|javascript|yaml/;

/** The address that is checked is the one that is dialled, so a name cannot change its answer in between. */
const checkedLookup =
  (hosts: readonly string[]): LookupFunction =>
  (host, options, done) =>
    lookup(host, options, (error, found, family) => {
      try {
        for (const entry of error ? [] : [found].flat())
          checkAddress(host, typeof entry === "string" ? entry : entry.address, hosts);
      } catch (refusal) {
        return done(refusal as Error, "");
      }
      done(error, found, family);
    });

async function follow(address: string, hosts: readonly string[], signal: AbortSignal, redirects = 0) {
  const url = checkUrl(address, hosts);
  const headers = { "user-agent": "pi-workflow-runtime", accept: "text/html, text/*;q=0.9, */*;q=0.5" };
  // No shared agent: a kept-alive socket would skip the lookup, and with it the check.
  const options = { signal, headers, lookup: checkedLookup(hosts), agent: false };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    (url.protocol === "https:" ? getHttps : getHttp)(url, options, resolve).on("error", reject);
  });
  const {
    statusCode = 0,
    headers: { location },
  } = response;
  if (statusCode >= 200 && statusCode < 300) return { url, response };
  response.destroy();
  if (statusCode >= 400 || !location) throw new Error(`${url} answered ${statusCode} ${response.statusMessage}.`);
  if (redirects >= MAX_REDIRECTS) throw new Error(`${url} redirects more than ${MAX_REDIRECTS} times.`);
  return follow(new URL(location, url).href, hosts, signal, redirects + 1);
}

async function textOf(url: URL, response: IncomingMessage): Promise<string> {
  const type = new MIMEType(response.headers["content-type"] ?? "text/plain");
  if (!TEXT_TYPE.test(type.essence)) throw new Error(`${url} is ${type.essence}, not text.`);
  const chunks: Buffer[] = [];
  let size = 0;
  // Some servers compress unasked. The limit counts what comes out.
  const isPacked = /gzip|deflate/i.test(response.headers["content-encoding"] ?? "");
  for await (const chunk of isPacked ? response.compose(createUnzip()) : response) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new Error(`${url} is larger than 5 MiB.`);
    chunks.push(chunk);
  }
  const text = new TextDecoder(type.params.get("charset") ?? "utf-8").decode(Buffer.concat(chunks));
  if (!type.essence.includes("html")) return text;
  return convert(text, {
    wordwrap: false,
    limits: { maxDepth: 200 },
    selectors: [
      ...["img", "nav", "svg"].map((selector) => ({ selector, format: "skip" })),
      ...["h1", "h2", "h3", "h4", "h5", "h6"].map((selector) => ({ selector, options: { uppercase: false } })),
      {
        selector: "a",
        options: {
          pathRewrite: (href: string) => URL.parse(href, url.href)?.href ?? href,
          hideLinkHrefIfSameAsText: true,
        },
      },
    ],
  });
}

export function createFetchTool({ hosts = [] }: Authority) {
  const reach = hosts.includes("*") ? "any public host" : `${hosts.join(", ") || "no host"} and their subdomains`;
  return defineTool({
    name: "fetch_content",
    label: "fetch_content",
    description: `Fetch a web page as readable text. It reaches ${reach}.`,
    parameters: Type.Object({
      url: Type.String(),
      offset: Type.Optional(
        Type.Integer({ minimum: 0, description: "The character to start at, for the rest of a long page" }),
      ),
    }),
    async execute(_id, { url: address, offset = 0 }, cancelled) {
      const timeout = AbortSignal.timeout(TIMEOUT_MS);
      let response: IncomingMessage | undefined;
      try {
        const reached = await follow(address, hosts, AbortSignal.any(cancelled ? [timeout, cancelled] : [timeout]));
        response = reached.response;
        const text = await textOf(reached.url, response);
        const end = offset + PAGE_LENGTH;
        const more = text.length > end ? `\n\n[${text.length - end} more characters. Go on with offset ${end}.]` : "";
        return {
          content: [{ type: "text", text: `${reached.url}\n\n${text.slice(offset, end)}${more}` }],
          details: undefined,
        };
      } catch (error) {
        throw timeout.aborted
          ? new Error(`${address} did not answer within ${TIMEOUT_MS / 1000} seconds.`, { cause: error })
          : error;
      } finally {
        response?.destroy();
      }
    },
  });
}
