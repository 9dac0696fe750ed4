// What a turn did to the files: listing it, reviewing it hunk by hunk, undoing and redoing it.

import { readFile } from "node:fs/promises";
import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { ChangedFile } from "../shared/state";
import { baseName, shortPath } from "../shared/words";
import type { Chat } from "./chat";
import { asEdited, baselineOf, hunksBetween } from "./review/hunks";
import type { FileReview, Review, Reviews } from "./review/reviews";
import type { Server } from "./server";
import { editedText, openDocument, workspaceRoots } from "./workspace";

const UNCOVERED_NAMED = 8;

export class Changes {
  constructor(
    private readonly server: Server,
    private readonly reviews: Reviews,
    private readonly changed: () => void,
  ) {}

  async list(chat: Chat, turnId: string): Promise<ChangedFile[]> {
    return chat.transcript.changesOf(turnId) ?? this.listAfresh(chat, turnId);
  }

  private async listAfresh(chat: Chat, turnId: string): Promise<ChangedFile[]> {
    const files = await Promise.all((await this.fetch(chat, turnId)).map(summarise));
    chat.transcript.setChanges(turnId, files);
    this.changed();
    return files;
  }

  /** The newest turn with changes in force; or, to redo, the oldest of the undone ones after it. */
  async latest(chat: Chat, undone: boolean): Promise<string | undefined> {
    let redoable: string | undefined;
    for (const turnId of chat.transcript.turnsWithActions.toReversed()) {
      const files = await this.list(chat, turnId);
      if (files.some((file) => file.undone)) redoable = turnId;
      if (files.some((file) => !file.undone)) return undone ? redoable : turnId;
    }
    return undone ? redoable : undefined;
  }

  /** Returns whether every listed file was restored. The others say why not, in the turn's list. */
  async restore(chat: Chat, direction: "undo" | "redo", turnId: string, path?: string) {
    chat.requireIdle();
    await chat.takeBack();
    const files = await this.list(chat, turnId);
    const chosen = files.filter((file) => (path ?? file.path) === file.path);
    await this.reviews.endReviewsOf(chosen.map((file) => vscode.Uri.file(file.path)));
    const params = { threadId: chat.threadId, turnId, paths: path ? [path] : null };
    const result = await this.server.request(`treadle/turn/${direction}`, params);
    const updated = files.map((file) =>
      chosen.includes(file) ? afterRestoring(file, direction, result) : file,
    );
    chat.transcript.setChanges(turnId, updated);
    const uncovered = result.skipped.filter((each) => !files.some((file) => file.path === each));
    if (uncovered.length) {
      const names = uncovered
        .slice(0, UNCOVERED_NAMED)
        .map((each) => shortPath(each, workspaceRoots()));
      if (uncovered.length > names.length)
        names.push(`and ${uncovered.length - names.length} more`);
      chat.note(
        "info",
        `Left as they are, since ignored and very large files are not recorded: ${names.join(", ")}`,
      );
    }
    this.changed();
    return updated.every((file) => !file.problem);
  }

  /** Opens one file's changes, or all files' one after the other. */
  async review(chat: Chat, turnId: string, path?: string): Promise<void> {
    const changes = await this.fetch(chat, turnId);
    const reviewable = (await Promise.all(changes.map(comparison))).flatMap((each) => each ?? []);
    const first = path ?? reviewable[0]?.path ?? changes[0]?.path;
    if (first === undefined) return;
    if (!reviewable.some((each) => each.path === first)) {
      return this.lookAt(
        first,
        changes.find((change) => change.path === first),
      );
    }
    await this.reviews.endReviewsOf(reviewable.map((each) => vscode.Uri.file(each.path)));
    const review: Review = {
      label: "changes",
      endsWithEditor: true,
      files: reviewable.map(({ path, base, now }) =>
        this.reviews.createFile(path, base, now, vscode.Uri.file(path)),
      ),
      decided: (file: FileReview, verdict) => {
        if (verdict === "accept") return;
        chat.remarks.add(`The user rejected some or all of your changes to ${file.path}.`);
        // If this fails, the list only stays as it was.
        this.listAfresh(chat, turnId).catch(() => undefined);
      },
      finished: () => void this.reviews.end(review),
    };
    this.reviews.begin(review);
    await this.reviews.show(review, first);
  }

  /** A change with no hunks to decide: a whole file added or deleted, or one already undone. */
  private async lookAt(path: string, change: wire.ChangedFile | undefined): Promise<void> {
    if (!change || !("before" in change)) {
      return vscode.commands.executeCommand("vscode.open", vscode.Uri.file(path));
    }
    const { documents } = this.reviews;
    const [left, right] = [change.before, change.after].map((text) =>
      documents.createForOneLook(path, asEdited(text ?? "")),
    );
    const what = { add: "added", delete: "deleted", update: "as changed then" }[kindOf(change)];
    await vscode.commands.executeCommand("vscode.diff", left, right, `${baseName(path)} (${what})`);
  }

  private async fetch({ threadId }: Chat, turnId: string): Promise<wire.ChangedFile[]> {
    return (await this.server.request("treadle/turn/changes", { threadId, turnId })).files;
  }
}

function afterRestoring(
  file: ChangedFile,
  direction: "undo" | "redo",
  result: wire.TurnUndoResponse,
): ChangedFile {
  const left = (why: string) => ({ ...file, problem: `Left as it is: ${why}.` });
  if (result.conflicts.includes(file.path)) return left("later edits touch the same lines");
  if (result.skipped.includes(file.path))
    return left("it is no longer recorded, or cannot be written");
  if (direction === "redo" && file.undone && !result.restored.includes(file.path)) {
    return left("it was changed back by other means than Undo");
  }
  return { ...file, undone: direction === "undo", problem: null };
}

async function comparison(change: wire.ChangedFile) {
  if (!("before" in change) || change.before === null || change.after === null) return null;
  const now = await currentText(change.path);
  if (now === null) return null;
  const base = baselineOf(asEdited(change.before), asEdited(change.after), now);
  return base === now ? null : { path: change.path, base, now };
}

async function summarise(change: wire.ChangedFile): Promise<ChangedFile> {
  const { path } = change;
  if (!("before" in change))
    return { path, kind: "update", lines: null, undone: false, problem: null };
  const [before, after] = [asEdited(change.before ?? ""), asEdited(change.after ?? "")];
  const hunks = hunksBetween(before, after);
  const total = (side: "added" | "removed") =>
    hunks.reduce((sum, hunk) => sum + hunk[side].length, 0);
  // The files say whether a turn is undone, so this holds after a reload, or an undo elsewhere.
  const now = await currentText(path);
  const undone =
    now === null || change.before === null
      ? now === change.before
      : before !== after && baselineOf(before, after, now) === now;
  const lines = { added: total("added"), removed: total("removed") };
  return { path, kind: kindOf(change), lines, undone, problem: null };
}

function kindOf({ before, after }: wire.ChangedText) {
  return before === null ? "add" : after === null ? "delete" : "update";
}

async function currentText(path: string): Promise<string | null> {
  const document = openDocument(path);
  if (document?.isDirty) return editedText(document);
  return readFile(path, "utf8").then(asEdited, () => null);
}
