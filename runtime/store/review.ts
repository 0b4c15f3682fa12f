// review.json: what people have decided and said about a run's changes. The terminal and the page share it.
import { join } from "node:path";
import { type Static, Type } from "typebox";
import { replaceJson } from "../common/durable.ts";
import { readJson } from "../common/files.ts";
import { Format, type Tagged, taggedParser } from "../common/format.ts";
import { withLock } from "../common/lock.ts";
import { type Change, type Changes, keyOf } from "./changes.ts";
import type { RunFolder } from "./folder.ts";
import { FORMAT_VERSION, refuseNewer } from "./format-version.ts";
import { announceChange } from "./run-index.ts";

const Mark = Type.Enum(["take", "leave"]);
export type Mark = Static<typeof Mark>;

/** `trees` is the change's `keyOf`: a call that runs again makes another change under the same id. */
const About = { changeId: Type.String({ pattern: "^d[0-9]+$" }), trees: Type.String({ maxLength: 200 }) };
const CommentId = Type.String({ pattern: "^[\\w-]{1,64}$" });

const Place = Type.Object({
  file: Type.String(),
  line: Type.Integer({ minimum: 1 }),
  /** The change removes the line, so its number is that in the old file. */
  isRemoved: Type.Boolean(),
  quote: Type.String(),
});
export type Place = Static<typeof Place>;

const Written = {
  ...About,
  id: CommentId,
  text: Type.String({ pattern: "\\S" }),
  /** Absent for a comment on the whole change. */
  place: Type.Optional(Place),
};

const ReviewSchema = Type.Object({
  formatVersion: Type.Integer({ minimum: 1 }),
  marks: Type.Array(Type.Object({ ...About, mark: Mark })),
  comments: Type.Array(Type.Object({ ...Written, isSent: Type.Optional(Type.Boolean()) })),
});
export type StoredReview = Static<typeof ReviewSchema>;
export type Comment = StoredReview["comments"][number];
const format = new Format(ReviewSchema);

/** Each can be made twice, as a page that has lost its connection does. */
const EDITS = {
  /** With no mark, the change is undecided again. */
  mark: Type.Object({ ...About, mark: Type.Optional(Mark) }),
  comment: Type.Object(Written),
  uncomment: Type.Object({ id: CommentId }),
};
export type ReviewEdit = Tagged<typeof EDITS>;
export const parseEdit = taggedParser(EDITS, "usage");

export const reviewPathOf = ({ dir }: Pick<RunFolder, "dir">): string => join(dir, "review.json");

export function readReview(folder: Pick<RunFolder, "dir">): StoredReview {
  const path = reviewPathOf(folder);
  const value = readJson(path);
  if (value === undefined) return { formatVersion: FORMAT_VERSION, marks: [], comments: [] };
  refuseNewer(value, path);
  return format.parse(value, "invalid_file", `${path} is damaged`);
}

export const about = (change: Change) => ({ changeId: change.changeId, trees: keyOf(change) });

/** A mark lapses when its change is made anew. */
export const markOf = ({ marks }: StoredReview, change: Change): Mark | undefined =>
  marks.find(({ changeId, trees }) => changeId === change.changeId && trees === keyOf(change))?.mark;

/** A comment on a change that the run no longer has stays in the file, and goes to nobody. */
export const unsentOf = ({ comments }: StoredReview, { byId }: Changes): Comment[] =>
  comments.filter(({ changeId, isSent }) => !isSent && byId.has(changeId));

function worded({ place, text }: Comment): string {
  if (!place) return text;
  const { file, line, isRemoved, quote } = place;
  return `About ${file}, line ${line}${isRemoved ? " of the old file, which you removed" : ""}:\n> ${quote}\n${text}`;
}

/** One message for each change's agent. */
export const followUpsOf = (comments: Comment[], { byId }: Changes) =>
  [...Map.groupBy(comments, ({ changeId }) => byId.get(changeId)?.callId ?? "")].map(([call, own]) => ({
    call,
    text: own.map(worded).join("\n\n"),
  }));

function update(folder: RunFolder, change: (review: StoredReview) => void): Promise<void> {
  return withLock(reviewPathOf(folder), async () => {
    const review = readReview(folder);
    change(review);
    await replaceJson(reviewPathOf(folder), review);
    announceChange(folder.dir);
  });
}

function applyEdit(review: StoredReview, edit: ReviewEdit): void {
  if (edit.type === "mark") {
    const { changeId, trees, mark } = edit;
    review.marks = review.marks.filter((other) => other.changeId !== changeId || other.trees !== trees);
    if (mark) review.marks.push({ changeId, trees, mark });
    return;
  }
  const earlier = review.comments.find(({ id }) => id === edit.id);
  if (edit.type === "uncomment") review.comments = review.comments.filter((one) => one !== earlier || one.isSent);
  else if (!earlier) {
    const { id, changeId, trees, place, text } = edit;
    review.comments.push({ id, changeId, trees, ...(place && { place }), text });
  } else if (earlier.text !== edit.text) Object.assign(earlier, { text: edit.text, isSent: undefined });
}

export const editReview = (folder: RunFolder, edits: ReviewEdit[]): Promise<void> =>
  update(folder, (review) => {
    for (const edit of edits) applyEdit(review, edit);
  });

/** One that was rewritten meanwhile is still to be sent. */
export const noteSent = (folder: RunFolder, sent: Comment[]): Promise<void> =>
  update(folder, ({ comments }) => {
    for (const comment of comments)
      if (sent.some(({ id, text }) => id === comment.id && text === comment.text)) comment.isSent = true;
  });
