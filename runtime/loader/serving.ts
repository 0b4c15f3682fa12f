import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { loadInPi } from "./in-pi.ts";

export default async (pi: ExtensionAPI) => (await (await loadInPi("host")).serving()).default(pi);
