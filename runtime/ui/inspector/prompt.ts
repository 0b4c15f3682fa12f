// A question at the foot of the inspector, while the run goes on above it.
import { Input } from "@earendil-works/pi-tui";
import { type Hint, hintLine } from "../frame.ts";
import { type Ink, wrapWithin } from "../layout.ts";
import { printableLine } from "../text.ts";

export interface Prompt {
  /** It has a text cursor. */
  input?: Input;
  press(key: string, data: string): void;
  render(ink: Ink, width: number): string[];
}

type Answer = (text: string | undefined) => void;

const questionLines = (question: string, ink: Ink, width: number) =>
  wrapWithin(question, width, 3).map((line) => ink.fg("warning", line));

export function textPrompt(
  question: string,
  initial: string,
  answer: Answer,
  onChange?: (text: string) => void,
): Prompt {
  const input = new Input();
  input.setValue(printableLine(initial));
  return {
    input,
    press(key, data) {
      if (key === "enter" || key === "escape") return answer(key === "enter" ? input.getValue() : undefined);
      input.handleInput(data);
      onChange?.(input.getValue());
    },
    render: (ink, width) => [...questionLines(question, ink, width), ...input.render(width)],
  };
}

/** Each option is chosen by its first letter. */
export function choicePrompt(question: string, options: string[], answer: Answer): Prompt {
  const hints = options.map((option): Hint => [option.charAt(0), option]);
  return {
    press(key) {
      const chosen = options.find((option) => option.charAt(0) === key.toLowerCase());
      if (chosen || key === "escape") answer(chosen);
    },
    render: (ink, width) => [
      ...questionLines(question, ink, width),
      hintLine([...hints, ["esc", "cancel"]], ink, width),
    ],
  };
}
