import { BlockList, isIP, isIPv4 } from "node:net";
import { WorkflowError } from "../runtime/common/errors.ts";

/** Everything that is not the public internet. */
export const PRIVATE_RANGES = [
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"],
  ...["192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3"],
  ...["::/96", "64:ff9b:1::/48", "2002::/16", "fc00::/7", "fe80::/9", "ff00::/8"],
];

// Not isIP: each start would pay for compiling its pattern for IPv6.
const familyOf = (address: string) => (isIPv4(address) ? "ipv4" : "ipv6");
const privateAddresses = new BlockList();
for (const [address = "", bits] of PRIVATE_RANGES.map((range) => range.split("/"))) {
  privateAddresses.addSubnet(address, Number(bits), familyOf(address));
  // A NAT64 gateway would carry this to the IPv4 address in its last bits.
  if (isIPv4(address)) privateAddresses.addSubnet(`64:ff9b::${address}`, 96 + Number(bits), "ipv6");
}

/** As a URL spells it: lower case, punycode, a plain IP address, no last dot and no brackets. Undefined if it is no host. */
export function normalizeHost(typed: string): string | undefined {
  const text = typed.trim();
  if (text === "*") return text;
  const host = isIP(text) === 6 ? `[${text}]` : text;
  if (/[\s/\\@?#*]|:\d*$/.test(host)) return undefined;
  return URL.parse(`http://${host}`)?.hostname.replace(/^\[|\]$|\.$/g, "") || undefined;
}

const isLocalName = (host: string) => host === "localhost" || host.endsWith(".localhost");
const isPrivateAddress = (host: string) => isIP(host) !== 0 && privateAddresses.check(host, familyOf(host));
export const isPrivateHost = (host: string): boolean => isLocalName(host) || isPrivateAddress(host);

/** Both are normalised. A private host must be listed itself; "*" and parent domains do not cover it. */
export function isHostAllowed(host: string, allowlist: readonly string[]): boolean {
  if (allowlist.includes(host)) return true;
  if (isPrivateHost(host)) return false;
  return allowlist.some((entry) => entry === "*" || (isIP(host) === 0 && host.endsWith(`.${entry}`)));
}

const denied = (message: string) => new WorkflowError("policy_denied", message);
const HOW_TO_ALLOW = "The user can add it to networkAllowlist with /workflow-setup.";

export function checkUrl(text: string, allowlist: readonly string[]): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) throw denied(`${text} is not an http or https URL.`);
  // Parsers disagree on where the host is in such a URL, and an extension's may not be ours.
  if (url.username || url.password || /\\|\p{Cc}/u.test(text))
    throw denied(`${text} has a user name, a backslash or a control character.`);
  const host = normalizeHost(url.hostname);
  if (host && host !== "*" && isHostAllowed(host, allowlist)) return url;
  throw denied(`The host ${url.hostname} is not allowed (allowed: ${allowlist.join(", ") || "none"}). ${HOW_TO_ALLOW}`);
}

/** An allowed name may still resolve to a private address. */
export function checkAddress(host: string, address: string, allowlist: readonly string[]): void {
  const isLoopbackByName = isLocalName(host) && /^(127\.|::1$)/.test(address);
  if (!isPrivateAddress(address) || isLoopbackByName || allowlist.includes(normalizeHost(address) ?? "")) return;
  throw denied(`${host} resolves to the private address ${address}. ${HOW_TO_ALLOW}`);
}
