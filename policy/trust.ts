/** For a file of a project that pi trusts unasked, whose name `winner` has. */
export const passedOver = (path: string, winner: string): string =>
  `${path} is passed over for ${winner}: only a project that you have trusted can take that name. ` +
  "Type /trust in pi, or start it with --approve.";
