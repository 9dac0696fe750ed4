// The arithmetic of review: finding hunks, moving them between two texts, and giving a reviewed
// text its file's own bytes back. Pure. Texts are as an editor holds them, unless said otherwise.

import { diffArrays } from "diff";

/** `removed`, at line `oldStart` of the old text, became `added`, at line `newStart` of the new. */
export interface Hunk {
  oldStart: number;
  newStart: number;
  removed: string[];
  added: string[];
}

const BOM = "\uFEFF";
// Past this, two texts count as one hunk: the extension host must not stall on a rewritten file.
const DIFF_BUDGET_MS = 300;

/** An editor drops the byte order mark and gives all lines one ending. */
export function asEdited(fileText: string): string {
  return fileText.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
}

export function hunksBetween(oldText: string, newText: string): Hunk[] {
  const [oldLines, newLines] = [linesOf(oldText), linesOf(newText)];
  const parts = diffArrays(oldLines, newLines, { timeout: DIFF_BUDGET_MS });
  if (!parts) return [{ oldStart: 0, newStart: 0, removed: oldLines, added: newLines }];
  const hunks: Hunk[] = [];
  let [oldStart, newStart] = [0, 0];
  let open: Hunk | null = null;
  for (const part of parts) {
    if (!part.added && !part.removed) {
      open = null;
    } else {
      if (!open) hunks.push((open = { oldStart, newStart, removed: [], added: [] }));
      const side = part.added ? "added" : "removed";
      open[side] = open[side].concat(part.value);
    }
    if (!part.added) oldStart += part.count;
    if (!part.removed) newStart += part.count;
  }
  return hunks;
}

/** Accepting another hunk moves this one in the old text, and rejecting one moves it in the new. */
export function isSameHunk(one: Hunk, other: Hunk): boolean {
  const placed = one.oldStart === other.oldStart || one.newStart === other.newStart;
  return (
    placed &&
    JSON.stringify([one.removed, one.added]) === JSON.stringify([other.removed, other.added])
  );
}

/** The old text with these hunks of it applied. */
export function applyHunks(oldText: string, hunks: Hunk[]): string {
  const lines = linesOf(oldText);
  let [result, next] = ["", 0];
  const ordered = hunks.toSorted((a, b) => a.oldStart - b.oldStart || endOf(a) - endOf(b));
  for (const { oldStart, removed, added } of ordered) {
    result += lines.slice(next, oldStart).join("") + added.join("");
    next = oldStart + removed.length;
  }
  return result + lines.slice(next).join("");
}

/**
 * What to compare a file with, to show one turn's changes alone: the text before the turn, with
 * the edits made since, wherever they can be told from the turn's.
 */
export function baselineOf(before: string, after: string, now: string): string {
  const undoing = hunksBetween(after, before);
  const later = hunksBetween(after, now).filter((edit) =>
    undoing.every((hunk) => isApart(edit, hunk)),
  );
  return applyHunks(after, [...undoing, ...later]);
}

function isApart(edit: Hunk, undoing: Hunk): boolean {
  const gap = Math.max(undoing.oldStart - endOf(edit), edit.oldStart - endOf(undoing));
  // An edit beside a deletion may be what brought it back, and nothing can follow an unended line.
  const takesNeighbours =
    undoing.removed.length > 0 && undoing.added.every((line) => line.endsWith("\n"));
  return gap >= (takesNeighbours ? 0 : 1);
}

export function endOf({ oldStart, removed }: Hunk): number {
  return oldStart + removed.length;
}

/** `edited` as file text. Lines that it shares with `original` keep their endings, as does the BOM. */
export function asFileText(edited: string, original: string): string {
  const lines = original.replace(/^\uFEFF/, "").match(/[^\r\n]*(?:\r\n?|\n)|[^\r\n]+/g) ?? [];
  const endingAt = (index: number) => /\r\n?$|\n$/.exec(lines[index] ?? "")?.[0];
  let [result, next] = [original.startsWith(BOM) ? BOM : "", 0];
  for (const { oldStart, removed, added } of hunksBetween(asEdited(original), edited)) {
    const ending = endingAt(oldStart) ?? endingAt(oldStart - 1) ?? endingAt(0) ?? "\n";
    result += lines.slice(next, oldStart).join("") + added.join("").replaceAll("\n", ending);
    next = oldStart + removed.length;
  }
  return result + lines.slice(next).join("");
}

/** Each line keeps its newline, so that a missing final one is a difference like any other. */
function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}
