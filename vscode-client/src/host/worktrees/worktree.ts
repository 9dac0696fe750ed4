// One worktree as the server reports it, and what the user can do with it.
// Nothing that it holds is removed without a yes to a question that names what would be lost.

import { join, relative } from "node:path";
import * as vscode from "vscode";

import type { WorktreeDeed, WorktreeFile, WorktreeState } from "../../shared/parallel";
import type * as wire from "../../shared/wire";
import { baseName, count, isInside, messageOf } from "../../shared/words";
import type { Connection } from "../connection";
import type { Documents } from "../review/documents";
import { asEdited, hunksBetween } from "../review/hunks";

const MOST_NAMED = 10;

type LeftOut = [path: string, why: "conflict" | "skipped"];

export class Worktree {
  private summary: WorktreeState["summary"];
  private files: WorktreeFile[] = [];
  /** What the last applies left out. The server says so only once, so the workspace stores it. */
  private left: Map<LeftOut[0], LeftOut[1]>;
  private working = false;
  private outcome = "";
  /** Why the last look failed. It is shown in place of the outcome until a look works. */
  private fault = "";
  private looks = 0;

  constructor(
    readonly threadId: string,
    readonly place: wire.WorktreePlace,
    private readonly request: Connection["request"],
    private readonly memory: vscode.Memento,
    private readonly documents: Documents,
    private readonly changed: () => void,
  ) {
    this.left = new Map(memory.get<LeftOut[]>(`leftOut/${threadId}`, []));
  }

  get state(): WorktreeState {
    const { place, summary, working } = this;
    const outcome = this.fault || this.outcome;
    const files = this.files.map((file) => ({
      ...file,
      left: this.left.get(file.path) ?? file.left,
    }));
    return { path: place.path, checkout: place.checkout, summary, files, working, outcome };
  }

  /** Whether a change to this file or folder of the checkout may change what is applied. */
  concerns(path: string): boolean {
    const names = [...this.files.map((file) => file.path), ...(this.summary?.undoable ?? [])];
    return names.some((name) => isInside(name, path));
  }

  async refresh(): Promise<wire.WorktreeSummary | null> {
    const { threadId } = this;
    const ticket = ++this.looks;
    const summary = (await this.request("treadle/worktree/list", { threadId })).data[0] ?? null;
    const changes = summary?.changed.length ? await this.changes() : [];
    if (ticket === this.looks) {
      this.summary = summary;
      this.fault = "";
      this.files = [...changes.map(listed), ...(summary?.ignored ?? []).map(ignored)];
      const unapplied = new Set(this.files.map((file) => file.path));
      this.setLeft([...this.left].filter(([path]) => unapplied.has(path)));
      this.changed();
    }
    return summary;
  }

  /** For a change that the user did not ask about, so a failure is only shown. */
  async look(): Promise<void> {
    await this.refresh().catch((error: unknown) => {
      this.fault = `It could not be looked through. ${messageOf(error)}`;
      this.changed();
    });
  }

  /** The thread is at work again, so what was said of the last apply or keep may stop being true. */
  forgetOutcome(): void {
    this.outcome = "";
  }

  /** One thing at a time, so that a second click does not undo or apply twice. */
  async do(deed: WorktreeDeed, path?: string): Promise<void> {
    if (deed === "review") return this.review(path);
    if (this.working) return;
    this.working = true;
    this.changed();
    try {
      const paths = path ? [path] : null;
      const outcome = await {
        apply: () => this.apply(paths, false),
        overwrite: () => this.apply(paths, true),
        undo: () => this.undo(),
        keep: () => this.keep(),
        discard: () => this.discard(),
      }[deed]();
      this.outcome = outcome ?? this.outcome;
    } finally {
      await this.look();
      this.working = false;
      this.changed();
    }
  }

  /** What removing it would lose, for a question. */
  losses({ changed, ignored, commits, branch, error }: wire.WorktreeSummary): string {
    return [
      changed.length > 0 && `Not applied: ${this.names(changed)}.`,
      changed.length > 0 && branch && `The branch ${branch} has them as they were last kept.`,
      ignored.length > 0 && `Ignored by git: ${this.names(ignored)}.`,
      commits > 0 && `On no branch: ${count(commits, "commit")}.`,
      error && `It could not be looked through: ${error}`,
    ]
      .filter(Boolean)
      .join("\n");
  }

  /** The right side is the worktree's own file, so that a conflict can be settled there by hand. */
  private async review(path: string | undefined): Promise<void> {
    if (!path) return;
    const theirs = vscode.Uri.file(join(this.place.path, relative(this.place.checkout, path)));
    const change = (await this.changes()).find((each) => each.path === path);
    if (!change || !("before" in change)) {
      const isFolder = (await vscode.workspace.fs.stat(theirs)).type === vscode.FileType.Directory;
      if (isFolder) throw new Error(`${theirs.fsPath} is a folder.`);
      return vscode.commands.executeCommand("vscode.open", theirs);
    }
    const copy = (text: string | null) =>
      this.documents.createForOneLook(path, asEdited(text ?? ""));
    const mine = vscode.Uri.file(path);
    const againstMine = this.left.get(path) === "conflict" && (await exists(mine));
    const title = `${baseName(path)} (${againstMine ? "yours ↔ worktree" : "worktree"})`;
    const left = againstMine ? mine : copy(change.before);
    const right = change.after === null ? copy(null) : theirs;
    await vscode.commands.executeCommand("vscode.diff", left, right, title);
  }

  private async apply(paths: string[] | null, overwrite: boolean): Promise<string> {
    this.requireSaved();
    const params = { threadId: this.threadId, paths, overwrite };
    const { applied, conflicts, skipped } = await this.request("treadle/worktree/apply", params);
    this.setLeft([
      ...(paths ? this.left : []),
      ...conflicts.map((path): LeftOut => [path, "conflict"]),
      ...skipped.map((path): LeftOut => [path, "skipped"]),
    ]);
    return [
      applied.length ? `Applied ${count(applied.length, "file")}.` : "Nothing was applied.",
      this.listing("In conflict with your edits, and not touched", conflicts),
      this.listing("Left out", skipped),
    ].join("");
  }

  private setLeft(entries: LeftOut[]): void {
    this.left = new Map(entries);
    void this.memory.update(
      `leftOut/${this.threadId}`,
      entries.length ? [...this.left] : undefined,
    );
  }

  private async undo(): Promise<string> {
    const params = { threadId: this.threadId };
    const { restored, conflicts, skipped } = await this.request("treadle/worktree/undo", params);
    return [
      `Took ${count(restored.length, "file")} back out of your checkout.`,
      this.listing("Still applied, since you have edited the same lines", conflicts),
      this.listing("Still applied, since they cannot be written", skipped),
    ].join("");
  }

  private async keep(): Promise<string | null> {
    this.requireSaved();
    const value = (await this.refresh())?.branch ?? `treadle/${this.threadId.slice(-8)}`;
    const prompt = "The branch that keeps the worktree's changes";
    const branch = (
      await vscode.window.showInputBox({ prompt, value, ignoreFocusOut: true })
    )?.trim();
    if (!branch) return null;
    const kept = await this.request("treadle/worktree/keep", { threadId: this.threadId, branch });
    return `Kept as ${kept.branch}.${this.listing("The branch lacks", [...kept.skipped, ...kept.ignored])}`;
  }

  private async discard(): Promise<string | null> {
    const summary = await this.refresh();
    if (!summary) return null;
    const { holdsWork, undoable, sharedWith } = summary;
    const detail = [
      holdsWork
        ? `${this.losses(summary)}\nThis cannot be undone.`
        : "It holds no work that would be lost.",
      undoable.length > 0 && "What you have applied stays, and can no longer be undone from here.",
      sharedWith.length > 0 && `It is shared with ${count(sharedWith.length, "other thread")}.`,
    ]
      .filter(Boolean)
      .join("\n");
    const question = holdsWork
      ? "Discard the worktree and lose its work?"
      : "Discard the worktree?";
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Discard")))
      return null;
    // The yes was to what the question named, and a goal or another window may have added to that.
    const now = await this.refresh();
    if (now && this.losses(now) !== this.losses(summary)) return this.discard();
    await this.request("treadle/worktree/discard", { threadId: this.threadId, force: holdsWork });
    return "";
  }

  /** The server takes the worktree's files from the disk. */
  private requireSaved(): void {
    const unsaved = vscode.workspace.textDocuments.find(
      ({ isDirty, uri }) =>
        isDirty && uri.scheme === "file" && isInside(uri.fsPath, this.place.path),
    );
    if (unsaved) throw new Error(`Save the worktree's ${baseName(unsaved.uri.path)} first.`);
  }

  private async changes(): Promise<wire.ChangedFile[]> {
    return (await this.request("treadle/worktree/changes", { threadId: this.threadId })).files;
  }

  private listing(heading: string, paths: string[]): string {
    return paths.length ? ` ${heading}: ${this.names(paths)}.` : "";
  }

  private names(paths: string[]): string {
    const names = paths.slice(0, MOST_NAMED).map((path) => relative(this.place.checkout, path));
    if (paths.length > MOST_NAMED) names.push(`and ${paths.length - MOST_NAMED} more`);
    return names.join(", ");
  }
}

function listed(change: wire.ChangedFile): WorktreeFile {
  if (!("before" in change)) return { path: change.path, kind: "update", lines: null, left: null };
  const { path, before, after } = change;
  const hunks = hunksBetween(asEdited(before ?? ""), asEdited(after ?? ""));
  const total = (side: "added" | "removed") => hunks.flatMap((hunk) => hunk[side]).length;
  const kind = before === null ? "add" : after === null ? "delete" : "update";
  return { path, kind, lines: { added: total("added"), removed: total("removed") }, left: null };
}

function ignored(path: string): WorktreeFile {
  return { path, kind: "add", lines: { added: 0, removed: 0 }, left: "ignored" };
}

function exists(uri: vscode.Uri): Thenable<boolean> {
  return vscode.workspace.fs.stat(uri).then(
    () => true,
    () => false,
  );
}
