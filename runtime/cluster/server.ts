import { isIP } from "node:net";
import type { RedisOptions } from "ioredis";
import { WorkflowError } from "../common/errors.ts";

export const PASSWORD_VARIABLE = "PI_WORKFLOW_CLUSTER_PASSWORD";
const RECONNECT_MS = 250;

/** The `cluster` setting, with its defaults filled in. */
export interface Cluster {
  /** It may hold a password, so it goes into no message. */
  url: string;
  /** The URL without its user and password. */
  address: string;
  queue: string;
  waitSeconds: number;
}

/** A "%" that starts no escape is taken as typed. */
function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function connectionOptionsOf({ url, address }: Cluster) {
  const parts = URL.parse(url.trim());
  if (!parts) throw new WorkflowError("cluster", `cluster.url in workflows.json, ${address}, has a bad host or port.`);
  const host = parts.hostname.replace(/^\[|\]$/g, "");
  return {
    host,
    port: Number(parts.port || 6379),
    db: Number(parts.pathname.slice(1)),
    username: unescaped(parts.username) || undefined,
    password: unescaped(parts.password) || process.env[PASSWORD_VARIABLE]?.trim() || undefined,
    tls: parts.protocol === "rediss:" ? { servername: isIP(host) ? undefined : host } : undefined,
    // Commands wait for a server that is away. How long to bear that is the mailbox's decision.
    maxRetriesPerRequest: null,
    retryStrategy: () => RECONNECT_MS,
    disconnectTimeout: 100,
  } satisfies RedisOptions;
}
