// Relating the hunks of two comparisons of one file: which still stand, which are accepted, and
// which can go into git's index. Pure. Texts are as an editor holds them.

import { applyHunks, endOf, type Hunk, hunksBetween } from "./hunks";

/** `after`, without those of its changes to `before` that `now` has lost again. */
export function standingText(before: string, after: string, now: string): string {
  return after === now ? after : withHunksAlsoIn(before, after, now);
}

/** `start`, with those of the changes that lead to `end` in whose place `other` differs too. */
export function withHunksAlsoIn(start: string, end: string, other: string): string {
  const others = hunksBetween(start, other);
  const shared = hunksBetween(start, end).filter((hunk) => others.some((x) => meets(hunk, x)));
  return applyHunks(start, shared);
}

/**
 * The hunks from `before` to `after` that are in the place of `chosen`, which are hunks of a
 * similar text, `base`. With `exactly`, one that is larger than what was chosen is left out.
 */
export function matchingHunks(
  { base, chosen, exactly }: { base: string; chosen: Hunk[]; exactly: boolean },
  before: string,
  after: string,
): Hunk[] {
  const drift = hunksBetween(base, before);
  const placed = chosen.map((hunk) => ({ ...hunk, oldStart: lineAfter(drift, hunk.oldStart) }));
  const covers = (one: Hunk, other: Hunk) =>
    one.added.length >= other.added.length && one.removed.length >= other.removed.length;
  return hunksBetween(before, after).filter((hunk) =>
    placed.some((each) => meets(each, hunk) && (!exactly || covers(each, hunk))),
  );
}

/**
 * `index` with the changes from `before` to `after`, or null if they cannot be told from the other
 * differences between `before` and `index`. With `overwrites`, a change replaces whatever the index
 * has in its own lines, such as an earlier form of the same change.
 */
export function stagedText(index: string, before: string, after: string, overwrites: boolean) {
  const changes = hunksBetween(before, after);
  const kept: Hunk[] = [];
  for (const other of hunksBetween(before, index)) {
    const met = changes.filter((change) => meets(change, other));
    if (met.some((change) => takesPlaceOf(change, other, overwrites))) continue;
    if (!met.every((change) => isBeside(change, other))) return null;
    kept.push(other);
  }
  return applyHunks(before, [...changes, ...kept]);
}

function takesPlaceOf(change: Hunk, other: Hunk, overwrites: boolean): boolean {
  const isWithin = change.oldStart <= other.oldStart && endOf(other) <= endOf(change);
  const isRepeated = other.added.every((line) => change.added.includes(line));
  return isWithin && (isRepeated || (overwrites && !isBeside(change, other)));
}

/** Whether both can be applied, in an order that is not in doubt. */
function isBeside(one: Hunk, other: Hunk): boolean {
  const [first, second] = endOf(one) <= other.oldStart ? [one, other] : [other, one];
  const isOrdered = endOf(first) <= second.oldStart && first.oldStart < endOf(second);
  return isOrdered && first.added.every((line) => line.endsWith("\n"));
}

/** Whether two hunks of one text share a line, or one only inserts at the edge of the other. */
function meets(one: Hunk, other: Hunk): boolean {
  const gap = Math.max(one.oldStart - endOf(other), other.oldStart - endOf(one));
  return gap < 0 || (gap === 0 && !(one.removed.length && other.removed.length));
}

/** Where a line of the old text is in the new. */
function lineAfter(hunks: Hunk[], line: number): number {
  const last = hunks.findLast((hunk) => hunk.oldStart < line || endOf(hunk) === line);
  if (!last) return line;
  return line < endOf(last)
    ? last.newStart
    : last.newStart + last.added.length + line - endOf(last);
}
