import { applyChanges } from "../engine/apply/apply.ts";
import type { ApplyFrontEnd, ApplyRequest } from "../engine/apply/request.ts";
import { reviewText } from "../ui/review-text.ts";
import { printableLine } from "../ui/text.ts";
import type { Reply } from "./io.ts";
import { feedback } from "./launch.ts";
import type { ParsedLine } from "./line.ts";
import type { Session } from "./session.ts";

export async function apply({ words: [reference, ...named], flags }: ParsedLine, session: Session): Promise<Reply> {
  const { io } = session;
  const request: ApplyRequest = {
    reference,
    named,
    except: flags.get("except"),
    branch: flags.get("branch"),
    message: flags.get("message"),
    each: flags.has("each"),
    undo: flags.has("undo"),
    yes: flags.has("yes"),
    noVerify: flags.has("no-verify"),
  };
  const onStart = (argv: string[]) => io.progress(printableLine(`Verifying: ${argv.join(" ")}`));
  const host: ApplyFrontEnd = {
    ...session,
    show: (review) => io.print(reviewText(review)),
    async sendComments(runId) {
      const reply = await feedback.run({ words: [runId], flags: new Map(), rest: "" }, session);
      if (reply) await io.show(reply);
    },
    watch: io.watch ?? ((verify) => verify({ onStart })),
  };
  return { text: await applyChanges(request, host) };
}
