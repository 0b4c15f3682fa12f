import { join } from "node:path";
import { type Static, Type } from "typebox";
import { writeJson } from "../runtime/common/files.ts";
import { Format } from "../runtime/common/format.ts";
import { hashJson } from "../runtime/common/hash.ts";
import { withLock } from "../runtime/common/lock.ts";
import type { Grant } from "./grant.ts";

const SubjectSchema = Type.Object({
  project: Type.String(),
  sourceHash: Type.String(),
  policyHash: Type.String(),
  /** Covers the known children and agent definitions, and the args of a run that may write or use the shell. */
  inputsHash: Type.String(),
});

/** Exactly what a person said "always" to. */
export type ConsentSubject = Static<typeof SubjectSchema>;

const consentsFormat = new Format(
  Type.Object({
    schemaVersion: Type.Literal(1),
    consents: Type.Array(Type.Object({ ...SubjectSchema.properties, name: Type.String(), givenAt: Type.String() })),
  }),
);

const pathIn = (agentDir: string) => join(agentDir, "workflow-consents.json");
const SUBJECT_KEYS = Object.keys(SubjectSchema.properties) as (keyof ConsentSubject)[];

/** Whether a person has said "always" to one of these. */
export function hasConsent(agentDir: string, ...subjects: ConsentSubject[]): boolean {
  const consents = consentsFormat.read(pathIn(agentDir))?.consents ?? [];
  return subjects.some((subject) =>
    consents.some((consent) => SUBJECT_KEYS.every((key) => consent[key] === subject[key])),
  );
}

/** The subject, and the same with no sandbox: whoever agreed to that has agreed to less too. */
export function subjectsCovering(subject: ConsentSubject, grant: Grant): ConsentSubject[] {
  if (!grant.shell?.isSandboxed) return [subject];
  return [subject, { ...subject, policyHash: hashJson({ ...grant, shell: { ...grant.shell, isSandboxed: false } }) }];
}

/** A damaged file is an error and is left as it is, so that the consents in it can be rescued. */
export function rememberConsent(agentDir: string, subject: ConsentSubject, name: string): Promise<void> {
  const path = pathIn(agentDir);
  return withLock(path, () => {
    const consents = consentsFormat.read(path)?.consents ?? [];
    consents.push({ name, ...subject, givenAt: new Date().toISOString() });
    writeJson(path, { schemaVersion: 1, consents });
  });
}
