// Review in VS Code's diff editor. Accepting a hunk copies it to the left side, and rejecting one
// takes it out of the right, so the diff always shows just what is undecided and the right side
// is always the result. The right side is a proposal before approval, and the file after a turn.

import * as vscode from "vscode";

import { baseName } from "../../shared/words";
import { editedText } from "../workspace";
import { Documents, ORIGINAL, PROPOSAL } from "./documents";
import { applyHunks, baselineOf, type Hunk, hunksBetween, isSameHunk } from "./hunks";

export type Verdict = "accept" | "reject";

export interface FileReview {
  readonly path: string;
  readonly movedFrom: string | null;
  readonly left: vscode.Uri;
  readonly right: vscode.Uri;
  /** The right side's text as the review began. */
  readonly offered: string;
  /** The left side's text. */
  base: string;
  /** The verdict that left nothing to decide. */
  verdict: Verdict | null;
}

export interface Review {
  readonly label: string;
  readonly files: FileReview[];
  /** Whether closing its last editor ends it. */
  readonly endsWithEditor: boolean;
  /** Keeps the acceptance of these hunks, before the left side takes them in. */
  accept?(file: FileReview, chosen: Hunk[]): Promise<void>;
  /** Gives the right side this text, and returns whether it could. */
  rewrite(file: FileReview, document: vscode.TextDocument, text: string): Promise<boolean>;
  /** `hunk` is null if the verdict was on all that was left of the file. */
  decided(file: FileReview, verdict: Verdict, hunk: Hunk | null): void;
  finished(): void;
}

export class Reviews implements vscode.CodeLensProvider {
  readonly documents = new Documents();
  private readonly open = new Set<Review>();
  /** While one file takes the place of the last, a review has no editor but is not over. */
  private opening = 0;
  private deciding = Promise.resolve();
  private readonly lensChanges = new vscode.EventEmitter<void>();
  readonly onDidChangeCodeLenses = this.lensChanges.event;

  register(): vscode.Disposable {
    // A decision waits for the server, and the next key press must see its result.
    const registerCommand = (name: string, task: (...args: never[]) => Promise<void>) =>
      vscode.commands.registerCommand(name, (...args: never[]) => {
        const run = () => task(...args);
        return (this.deciding = this.deciding.then(run, run));
      });
    const { tabGroups } = vscode.window;
    return vscode.Disposable.from(
      this.documents.register(),
      vscode.languages.registerCodeLensProvider(
        [PROPOSAL, ORIGINAL, "file"].map((scheme) => ({ scheme })),
        this,
      ),
      registerCommand("treadle.decideHunk", this.decide.bind(this)),
      registerCommand("treadle.acceptHunk", () => this.decideAtCursor("accept")),
      registerCommand("treadle.rejectHunk", () => this.decideAtCursor("reject")),
      registerCommand("treadle.acceptFile", () => this.decide(this.active(), null, "accept")),
      registerCommand("treadle.rejectFile", () => this.decide(this.active(), null, "reject")),
      tabGroups.onDidChangeTabGroups(() => this.tabsChanged([])),
      tabGroups.onDidChangeTabs(({ closed }) => this.tabsChanged(closed)),
    );
  }

  createFile(file: Omit<FileReview, "left" | "verdict">): FileReview {
    const left = this.documents.create(ORIGINAL, file.movedFrom ?? file.path, file.base);
    return { ...file, left, verdict: null };
  }

  begin(review: Review): void {
    this.open.add(review);
  }

  async end(review: Review): Promise<void> {
    if (!this.open.delete(review)) return;
    for (const { left, right } of review.files) {
      this.documents.forget(left);
      this.documents.forget(right);
    }
    this.refresh();
    await this.documents.closeForgotten();
  }

  /** A file of the real workspace has one review at a time, since it has one set of lenses. */
  async endReviewsOf(paths: string[]): Promise<void> {
    for (const review of this.open) {
      const shared = review.endsWithEditor && review.files.some(({ path }) => paths.includes(path));
      if (shared) await this.end(review);
    }
  }

  /** Opens the file at `path`, or the first that is undecided. */
  async show(review: Review, path?: string): Promise<void> {
    const file = review.files.find((each) =>
      path ? each.path === path || each.movedFrom === path : !each.verdict,
    );
    if (!file) {
      // A file that is not text has no diff to show.
      if (path) await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(path));
      return;
    }
    const position =
      review.files.length > 1
        ? `, ${review.files.indexOf(file) + 1} of ${review.files.length}`
        : "";
    const names = [file.movedFrom ?? [], file.path].flat().map(baseName).join(" → ");
    const title = `${names} (${review.label}${position})`;
    const document = await vscode.workspace.openTextDocument(file.right);
    const line = hunksBetween(file.base, editedText(document))[0]?.newStart ?? 0;
    const options = { selection: new vscode.Range(line, 0, line, 0) };
    this.opening++;
    try {
      await vscode.commands.executeCommand("vscode.diff", file.left, file.right, title, options);
    } finally {
      this.opening--;
    }
    this.refresh();
  }

  provideCodeLenses(document: vscode.TextDocument): vscode.CodeLens[] {
    const file = this.files().find(({ right }) => same(right, document.uri));
    if (!file) return [];
    const hunks = hunksBetween(file.base, editedText(document));
    return hunks.flatMap((hunk, index) => {
      const range = document.validateRange(new vscode.Range(hunk.newStart, 0, hunk.newStart, 0));
      const lens = (title: string, verdict: Verdict) =>
        new vscode.CodeLens(range, {
          title,
          command: "treadle.decideHunk",
          arguments: [file, hunk, verdict],
        });
      const place = new vscode.CodeLens(range, {
        title: `${index + 1} of ${hunks.length}`,
        command: "",
      });
      return [
        lens("$(check)\u00a0Accept", "accept"),
        lens("$(close)\u00a0Reject", "reject"),
        place,
      ];
    });
  }

  private async decideAtCursor(verdict: Verdict): Promise<void> {
    const file = this.active();
    const editor = file && editorOf(file);
    if (!file || !editor) return;
    const hunks = hunksBetween(file.base, editedText(editor.document));
    const { line } = editor.selection.active;
    const next = hunks.find((hunk) => line < hunk.newStart + Math.max(1, hunk.added.length));
    await this.decide(file, next ?? hunks.at(-1) ?? null, verdict);
  }

  /** Decides one hunk, or with null all that are left. */
  private async decide(file: FileReview | undefined, hunk: Hunk | null, verdict: Verdict) {
    const review = [...this.open].find((each) => file && each.files.includes(file));
    if (!file || !review) return;
    const document = await vscode.workspace.openTextDocument(file.right);
    const hunks = hunksBetween(file.base, editedText(document));
    const chosen = hunk ? hunks.filter((each) => isSameHunk(each, hunk)).slice(0, 1) : hunks;
    if (hunk && chosen.length === 0) return;
    const rest = hunks.filter((each) => !chosen.includes(each));
    if (verdict === "accept") {
      await review.accept?.(file, chosen);
      file.base = applyHunks(file.base, chosen);
    } else if (hunk) {
      if (!(await review.rewrite(file, document, applyHunks(file.base, rest)))) return;
    } else {
      const kept = withRestRejected(file, editedText(document));
      if (!(await review.rewrite(file, document, kept))) return;
      file.base = kept;
    }
    this.documents.update(file.left, file.base);
    // A decision must outlast closing the proposal's editor without saving.
    if (file.right.scheme === PROPOSAL) this.documents.update(file.right, editedText(document));
    file.verdict = rest.length ? null : verdict;
    review.decided(file, verdict, hunk);
    this.refresh();
    if (rest.length) revealNext(file, document, chosen[0]?.newStart ?? 0);
    else if (review.files.some((each) => !each.verdict)) await this.show(review);
    else review.finished();
  }

  private tabsChanged(closed: readonly vscode.Tab[]): void {
    if (this.open.size === 0 || this.opening > 0) return;
    const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
    for (const review of this.open) {
      const showsIt = (tab: vscode.Tab) => review.files.some((file) => shows(tab, file));
      if (review.endsWithEditor && closed.some(showsIt) && !tabs.some(showsIt)) {
        void this.end(review);
      }
    }
    this.refresh();
  }

  private refresh(): void {
    void vscode.commands.executeCommand("setContext", "treadle.reviewing", !!this.active());
    this.lensChanges.fire();
  }

  private files(): FileReview[] {
    return [...this.open].flatMap((review) => review.files);
  }

  private active(): FileReview | undefined {
    const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
    return tab && this.files().find((file) => shows(tab, file));
  }
}

/** The right side without the undecided hunks. What the user typed apart from them stays. */
export function withRestRejected({ base, offered }: FileReview, rightSide: string): string {
  return baselineOf(base, offered, rightSide);
}

function revealNext(file: FileReview, document: vscode.TextDocument, line: number): void {
  const hunks = hunksBetween(file.base, editedText(document));
  const next = hunks.find((hunk) => hunk.newStart >= line) ?? hunks[0];
  const editor = editorOf(file);
  if (!next || !editor) return;
  editor.selection = new vscode.Selection(next.newStart, 0, next.newStart, 0);
  editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenterIfOutsideViewport);
}

function editorOf(file: FileReview): vscode.TextEditor | undefined {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  return [activeTextEditor, ...visibleTextEditors].find(
    (editor) => editor && same(editor.document.uri, file.right),
  );
}

function shows({ input }: vscode.Tab, file: FileReview): boolean {
  return input instanceof vscode.TabInputTextDiff && same(input.original, file.left);
}

function same(one: vscode.Uri, other: vscode.Uri): boolean {
  return one.toString() === other.toString();
}
