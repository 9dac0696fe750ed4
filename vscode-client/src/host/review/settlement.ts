// From what the user left in the diff editor to the reply that the server gets. Pure.

import type * as wire from "../../shared/wire";
import { asEdited, asFileText } from "./hunks";

export interface Outcome {
  file: wire.ChangedText;
  /** The text that the user settled on, as the editor holds it. */
  edited: string;
  /** Decides what the text cannot: an empty file's creation, or a change of line endings alone. */
  accepted: boolean;
  /** Set on the half of a move that deletes the old file. */
  movedTo?: string | undefined;
}

export function settle(
  outcomes: Outcome[],
  decision: "accept" | "acceptForSession" | "decline",
): wire.FileChangeRequestApprovalResponse {
  const isDropped = (path: string | undefined) =>
    outcomes.some((outcome) => {
      const { file } = outcome;
      return file.path === path && file.before !== file.after && textOf(outcome) === file.before;
    });
  const settled = outcomes.map((outcome) => ({
    ...outcome.file,
    // Deleting the old file without writing the new one would lose it.
    text: isDropped(outcome.movedTo) ? outcome.file.before : textOf(outcome),
  }));
  const files = settled
    .filter(({ text, after }) => text !== after)
    .map(({ path, text }) => ({ path, text }));
  if (
    settled.every(({ text, before }) => text === before) &&
    (files.length || decision === "decline")
  ) {
    return { decision: "decline" };
  }
  const accepting = decision === "decline" ? "accept" : decision;
  return files.length ? { decision: accepting, treadle: { files } } : { decision: accepting };
}

/** Both halves of a move that was reviewed as one file. It is made if any part of it is kept. */
export function moveOutcomes(source: wire.ChangedText, target: Outcome): Outcome[] {
  const original = asEdited(source.before ?? "");
  const accepted = target.accepted || target.edited !== original;
  return [
    { file: source, edited: accepted ? "" : original, accepted, movedTo: target.file.path },
    { file: target.file, edited: accepted ? target.edited : "", accepted },
  ];
}

function textOf({ file: { before, after }, edited, accepted }: Outcome): string | null {
  for (const text of accepted ? [after, before] : [before, after]) {
    if (asEdited(text ?? "") === edited) return text;
  }
  return asFileText(edited, before ?? after ?? "");
}
