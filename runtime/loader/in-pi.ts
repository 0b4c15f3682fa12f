// pi gives its packages only to the files that it compiles itself. This one hands them on to the bundle.
import * as agentCore from "@earendil-works/pi-agent-core";
import * as ai from "@earendil-works/pi-ai";
import * as codingAgent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";
import { load } from "./load.mjs";

export async function loadInPi(role: string) {
  const entries = await load(role, {
    "@earendil-works/pi-agent-core": agentCore,
    "@earendil-works/pi-ai": ai,
    "@earendil-works/pi-coding-agent": codingAgent,
    "@earendil-works/pi-tui": tui,
  });
  entries.useConfigDir(codingAgent.CONFIG_DIR_NAME);
  return entries;
}
