import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { register } from "./runtime/pi/register.ts";

export default function workflows(pi: ExtensionAPI): void {
  register(pi);
}
