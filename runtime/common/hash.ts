import { hash } from "node:crypto";
import canonicalize from "canonicalize";

export const sha256 = (content: string | Uint8Array): string => hash("sha256", content);

// canonicalize refuses half a surrogate pair, which a script makes whenever it slices through an emoji.
const wellFormed = (_key: string, value: unknown) => (typeof value === "string" ? value.toWellFormed() : value);

/** The same for equal JSON, whatever the order of its keys. */
export const hashJson = (value: object): string =>
  sha256(canonicalize(JSON.parse(JSON.stringify(value, wellFormed))) ?? "");
