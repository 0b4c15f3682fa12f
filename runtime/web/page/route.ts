// Where the reader is. It is all in the address after "#", so links also work in a report's file.
import { Cell } from "./cell.ts";

const read = () =>
  location.hash
    .replace(/^#\/?/, "")
    .split("/")
    .filter((part) => /^[\w.-]+$/.test(part));

/** As in ["runs", id, "calls", "c7"]. */
export const route = new Cell<string[]>(read());
addEventListener("hashchange", () => {
  route.value = read();
});

export const linkTo = (...parts: string[]) => `#/${parts.join("/")}`;

/** Leaves no entry in the history: Back should leave a list, and not walk up it. */
export function moveTo(...parts: string[]): void {
  history.replaceState(null, "", linkTo(...parts));
  route.value = read();
}
