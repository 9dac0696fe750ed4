// Unsaved buffers, for the server. A buffer is written only if it still holds what the server read,
// and only if saving it destroys nothing on disk. A write that was not saved is taken back.

import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import { baseName, isInside, withoutLinks } from "../shared/words";
import { asEdited } from "./review/hunks";
import { openDocument, replaceText, workspaceRoots } from "./workspace";

export class Buffers {
  /**
   * Each unsaved document's file, as it was when typing began. VS Code's own check before a save
   * misses a change that keeps the file's size.
   */
  private readonly origins = new WeakMap<vscode.TextDocument, Promise<Buffer>>();

  register(): vscode.Disposable {
    for (const document of vscode.workspace.textDocuments) this.follow(document);
    return vscode.Disposable.from(
      vscode.workspace.onDidOpenTextDocument((document) => this.follow(document)),
      vscode.workspace.onDidChangeTextDocument(({ document }) => this.follow(document)),
      vscode.workspace.onDidSaveTextDocument((document) => this.origins.delete(document)),
    );
  }

  read(): Promise<wire.BuffersReadResponse> {
    const buffers = vscode.workspace.textDocuments
      .filter(isUnsaved)
      .map((document) => ({ path: document.uri.fsPath, text: document.getText() }));
    return Promise.resolve({ buffers });
  }

  async write({
    path,
    before,
    after,
  }: wire.BuffersWriteParams): Promise<wire.BuffersWriteResponse> {
    const document = openDocument(path);
    if (!document) return { written: false };
    await this.requireSafeToSave(document);
    if (document.getText() !== before) return { written: false };
    // VS Code refuses the edit if a keystroke reaches the document first.
    if (!(await replaceText(document, asEdited(after)))) return { written: false };
    const { version } = document;
    if (!(await document.save()) && document.isDirty) {
      if (document.version === version) await replaceText(document, asEdited(before));
      throw refusal(document, "could not be saved.");
    }
    return { written: true };
  }

  private follow(document: vscode.TextDocument): void {
    if (!isUnsaved(document)) this.origins.delete(document);
    else if (!this.origins.has(document)) this.origins.set(document, bytesOnDisk(document));
  }

  private async requireSafeToSave(document: vscode.TextDocument): Promise<void> {
    const [origin, now] = await Promise.all([this.origins.get(document), bytesOnDisk(document)]);
    if (origin && !origin.equals(now)) {
      throw refusal(document, "has unsaved edits, and has also changed on disk.");
    }
    if (document.getText().includes("\uFFFD") && !isUtf8(now)) {
      throw refusal(document, "is open in the wrong encoding, so saving it would damage it.");
    }
  }
}

function isUnsaved({ isDirty, uri }: vscode.TextDocument): boolean {
  return (
    isDirty && uri.scheme === "file" && workspaceRoots().some((root) => isInside(uri.fsPath, root))
  );
}

/** A file that is missing has none. */
function bytesOnDisk({ uri }: vscode.TextDocument): Promise<Buffer> {
  return readFile(uri.fsPath).catch(() => Buffer.alloc(0));
}

/** Tells the user, and gives the error that tells the model. */
function refusal({ uri }: vscode.TextDocument, why: string): Error {
  const message = `${baseName(uri.fsPath)} ${why}`;
  void vscode.window.showWarningMessage(withoutLinks(`Treadle's edit was not made: ${message}`));
  return new Error(message);
}
