import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { loadInPi } from "./runtime/loader/in-pi.ts";

export default async function workflows(pi: ExtensionAPI): Promise<void> {
  // AGENT_HOST_MARK. Agents are offered no workflows, so their pi need not load any of this.
  if (process.env.PI_WORKFLOW_AGENT_HOST) return;
  const { register } = await (await loadInPi("pi")).extension();
  register(pi);
}
