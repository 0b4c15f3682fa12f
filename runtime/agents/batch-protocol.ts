// What a run asks of an agent host about message batches. The host has the credentials and the user's proxy.
import { join } from "node:path";
import type { Usage } from "./usage.ts";

/** Requests and results are files in `folder`, so neither process holds them while a batch is open. */
export type BatchOrder = { folder: string; name: string } & Errand;

type Errand =
  /** Answers with a `Creation`. */
  | { type: "create"; requestIds: string[]; betas: string[] }
  /** For a batch that may have been created. Answers with its id, or with null. It is none of the `others`. */
  | { type: "find"; openedAt: number; requests: number; others: string[] }
  /** Waits for its end, and stores the replies. Answers with `BatchResult`s, or with null if the provider has it no more. */
  | { type: "collect"; id: string; cancels: boolean }
  /** Answers with null, or with why the provider never will. */
  | { type: "delete"; id: string };

/** An order that fails, in place of this, may still have created the batch. */
export type Creation = { id: string } | { refusal: string; isFinal: boolean };

/** Only a request that was served is billed. One that is `isRefused` would be so in any batch. */
export type BatchResult = { requestId: string } & ({ usage: Usage } | { problem: string; isRefused: boolean });

export const requestPathIn = (folder: string, requestId: string): string => join(folder, `${requestId}.request`);
export const replyPathIn = (folder: string, requestId: string): string => join(folder, `${requestId}.reply`);
