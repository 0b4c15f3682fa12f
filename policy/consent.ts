import { join } from "node:path";
import { type Static, Type } from "typebox";
import { writeJson } from "../runtime/common/files.ts";
import { Format } from "../runtime/common/format.ts";
import { withLock } from "../runtime/common/lock.ts";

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

export function hasConsent(agentDir: string, subject: ConsentSubject): boolean {
  const consents = consentsFormat.read(pathIn(agentDir))?.consents ?? [];
  return consents.some((consent) => SUBJECT_KEYS.every((key) => consent[key] === subject[key]));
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
