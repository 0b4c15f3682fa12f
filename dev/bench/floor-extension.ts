// The floor: bare SDK sessions in one pi, with no script, guard, journal or transcript. `/floor AGENTS AT_ONCE`.
import {
  createAgentSession,
  DefaultResourceLoader,
  type ExtensionAPI,
  getAgentDir,
  ModelRuntime,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";

export default function floor(pi: ExtensionAPI): void {
  pi.registerCommand("floor", {
    async handler(line, { cwd, model }) {
      const [agents = 0, atOnce = 0] = line.split(" ").map(Number);
      const modelRuntime = await ModelRuntime.create();
      const settingsManager = SettingsManager.inMemory({ cacheWarming: "off" }, { projectTrusted: false });
      const nothing = {
        noExtensions: true,
        noSkills: true,
        noPromptTemplates: true,
        noThemes: true,
        noContextFiles: true,
      };
      let next = 0;
      const work = async () => {
        while (next < agents) {
          const prompt = `Task ${next++}: reply briefly.`;
          const resourceLoader = new DefaultResourceLoader({
            cwd,
            agentDir: getAgentDir(),
            settingsManager,
            ...nothing,
          });
          await resourceLoader.reload();
          const parts = { modelRuntime, settingsManager, resourceLoader, sessionManager: SessionManager.inMemory(cwd) };
          const { session } = await createAgentSession({ cwd, model, tools: ["read", "grep", "find", "ls"], ...parts });
          await session.prompt(prompt);
          session.dispose();
        }
      };
      await Promise.all(Array.from({ length: atOnce }, work));
    },
  });
}
