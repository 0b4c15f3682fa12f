import { BorderedLoader } from "@earendil-works/pi-coding-agent";
import { providerConfigsOf } from "../../policy/shell-env.ts";
import { applyChanges } from "../engine/apply/apply.ts";
import type { ApplyHost, ApplyRequest } from "../engine/apply/request.ts";
import { reviewText } from "../ui/review-text.ts";
import { printableLine } from "../ui/text.ts";
import { followup } from "./launch.ts";
import type { ParsedLine } from "./line.ts";
import { hostOf, type Session } from "./session.ts";

/** In a terminal, Escape ends it: tests can hang, and the checkout must not be written long after the person has left. */
async function watch(verify: Parameters<ApplyHost["watch"]>[0], { ctx, io }: Session): Promise<void> {
  const onStart = (argv: string[]) => io.progress(printableLine(`Verifying: ${argv.join(" ")}`));
  if (ctx.mode !== "tui") return verify({ onStart });
  let verdict: Promise<void> | undefined;
  await ctx.ui.custom<void>((tui, theme, _keybindings, done) => {
    const loader = new BorderedLoader(tui, theme, "Verifying the changes on a copy…");
    verdict = verify({ signal: loader.signal, onStart });
    verdict.then(done, () => done());
    return loader;
  });
  return verdict;
}

export async function apply({ words: [reference, ...named], flags }: ParsedLine, session: Session): Promise<void> {
  const request: ApplyRequest = {
    reference,
    named,
    except: flags.get("except"),
    branch: flags.get("branch"),
    each: flags.has("each"),
    undo: flags.has("undo"),
    yes: flags.has("yes"),
    noVerify: flags.has("no-verify"),
  };
  const host: ApplyHost = {
    ...hostOf(session),
    providerConfigs: providerConfigsOf(session.ctx.modelRegistry),
    show: (review) => session.io.answer(reviewText(review)),
    followUp: (runId, callId, text) => followup.run({ words: [runId, callId], flags: new Map(), rest: text }, session),
    watch: (verify) => watch(verify, session),
  };
  return session.io.answer(await applyChanges(request, host));
}
