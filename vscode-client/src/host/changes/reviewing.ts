// Review of changes that are already on disk: one turn's, or a whole thread's.

import * as vscode from "vscode";

import { baseName } from "../../shared/words";
import type { Buffers } from "../buffers";
import { encodingOf, isUnicode, readText } from "../fileText";
import { ORIGINAL } from "../review/documents";
import { asEdited, baselineOf, type Hunk } from "../review/hunks";
import { withHunksAlsoIn } from "../review/overlaps";
import { rewriteFile, untilShown } from "../review/rejecting";
import type { FileReview, Review, Reviews, Verdict } from "../review/reviews";
import { editedText, openDocument, replaceText } from "../workspace";
import { editedSides, type Entry } from "./entries";

/** The changes to review, and how a decision about them is kept. */
export interface Subject {
  entries: Entry[];
  /** The thread's changes to an entry's file that are not accepted, if there are any. */
  unaccepted(entry: Entry): Entry | undefined;
  acceptHunks(entry: Entry, base: string, chosen: Hunk[]): Promise<void>;
  /** For a change that has no hunks of its own, such as a new file. */
  decideWhole(entry: Entry, verdict: Verdict): Promise<void>;
  decided(entry: Entry, verdict: Verdict): void;
}

interface Comparison {
  entry: Entry;
  base: string;
  now: string;
  isWhole: boolean;
  /** Whether the right side is a read-only copy: of a file that may go, or that VS Code may misread. */
  isCopy: boolean;
}

/** Opens one file's changes, or all files' one after the other. A doubtful one has to be named. */
export async function reviewOnDisk(
  subject: Subject,
  path: string | undefined,
  { reviews, buffers }: { reviews: Reviews; buffers: Buffers },
): Promise<void> {
  const comparisons: Comparison[] = [];
  for (const entry of subject.entries) {
    const unaccepted = subject.unaccepted(entry);
    if (!unaccepted || entry.undone || (entry.doubtful && entry.path !== path)) continue;
    comparisons.push(...(await compare(entry, unaccepted)));
  }
  const first = path ?? comparisons[0]?.entry.path ?? subject.entries[0]?.path;
  if (first === undefined) return;
  if (!comparisons.some(({ entry }) => entry.path === first)) {
    const entry = subject.entries.find((each) => each.path === first);
    return lookAt(reviews, entry ?? { path: first, texts: null });
  }
  await reviews.endReviewsOf(comparisons.map(({ entry }) => entry.path));
  const review = new DiskReview(subject, comparisons, reviews, buffers);
  reviews.begin(review);
  await reviews.show(review, first);
}

/** Shows a change with nothing to decide. A file that is not text is opened as it is now. */
export async function lookAt(
  { documents }: Reviews,
  { path, texts }: Pick<Entry, "path" | "texts">,
  updated = "as changed then",
): Promise<void> {
  if (!texts) return vscode.commands.executeCommand("vscode.open", vscode.Uri.file(path));
  const { before, after } = texts;
  const sides = [before, after].map((text) =>
    documents.createForOneLook(path, asEdited(text ?? "")),
  );
  const what = before === null ? "added" : after === null ? "deleted" : updated;
  await vscode.commands.executeCommand("vscode.diff", ...sides, `${baseName(path)} (${what})`);
}

async function compare(entry: Entry, unaccepted: Entry): Promise<Comparison[]> {
  if (!entry.texts) return [];
  const [before, after] = editedSides(entry);
  if (entry.texts.before === null || entry.texts.after === null || before === after) {
    // What is left of a new file after its first form was accepted has hunks like any other.
    const isPartlyAccepted = entry.texts.before === null && unaccepted.texts?.before != null;
    if (isPartlyAccepted) return compare(unaccepted, unaccepted);
    return [{ entry, base: before, now: after, isWhole: true, isCopy: true }];
  }
  const file = await readText(entry.path);
  if (!file) return [];
  const isCopy = !isUnicode(encodingOf(file, entry.encoding));
  const document = openDocument(entry.path);
  const now = document?.isDirty && !isCopy ? editedText(document) : asEdited(file.text);
  const base = withHunksAlsoIn(
    now,
    baselineOf(before, after, now),
    baselineOf(...editedSides(unaccepted), now),
  );
  return base === now ? [] : [{ entry, base, now, isWhole: false, isCopy }];
}

class DiskReview implements Review {
  readonly label = "changes";
  readonly endsWithEditor = true;
  readonly files: FileReview[];

  constructor(
    private readonly subject: Subject,
    private readonly comparisons: Comparison[],
    private readonly reviews: Reviews,
    private readonly buffers: Buffers,
  ) {
    this.files = comparisons.map(({ entry: { path, movedFrom }, base, now, isCopy }) => {
      const right = isCopy ? reviews.documents.create(ORIGINAL, path, now) : vscode.Uri.file(path);
      return reviews.createFile({ path, movedFrom, base, offered: now, right });
    });
  }

  accept(file: FileReview, chosen: Hunk[]): Promise<void> {
    const { entry, isWhole } = this.comparisonOf(file);
    if (isWhole) return this.subject.decideWhole(entry, "accept");
    return this.subject.acceptHunks(entry, file.base, chosen);
  }

  async rewrite(file: FileReview, document: vscode.TextDocument, text: string): Promise<boolean> {
    const { entry, isWhole, isCopy } = this.comparisonOf(file);
    if (document.isDirty) return replaceText(document, text);
    if (isWhole) await this.subject.decideWhole(entry, "reject");
    else await rewriteFile(entry, document, text, this.buffers);
    if (isCopy) this.reviews.documents.update(file.right, text);
    await untilShown(document, text);
    return true;
  }

  decided(file: FileReview, verdict: Verdict): void {
    this.subject.decided(this.comparisonOf(file).entry, verdict);
  }

  finished(): void {
    void this.reviews.end(this);
  }

  private comparisonOf(file: FileReview): Comparison {
    return this.comparisons[this.files.indexOf(file)] as Comparison;
  }
}
