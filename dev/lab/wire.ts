/** JSON as pi or a run wrote it. Whoever reads it is there to check its shape. */
// biome-ignore lint/suspicious/noExplicitAny: the one loose type of the lab
export type Wire = any;
