// Unsaved buffers and saves, for the server. A buffer is written only if it still holds what the
// server read, and only if saving it destroys nothing on disk. A write that was not saved is taken
// back.

import { readFile, stat, utimes } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import { baseName, isInside, withoutLinks } from "../shared/words";
import { asciiOf, decode, isUnicode, readText } from "./fileText";
import { asEdited } from "./review/hunks";
import { editedText, openDocument, replaceText } from "./workspace";

// VS Code gives all extensions together 1.5 s before a save.
const REPORT_MS = 1000;
// Nothing tells of a save that fails, so one is taken to be over after this long.
const SAVE_MS = 10_000;

/** A document's file, as the server would have read it when the editor last loaded or saved it. */
interface Base {
  text: string;
  /** Whether the editor reads the file in another encoding than the server does. */
  readsOtherwise: boolean;
}

export class Buffers {
  private readonly bases = new WeakMap<vscode.TextDocument, Promise<Base | undefined>>();
  /** The documents that are being saved for the server, not by the user. */
  private readonly writing = new Set<vscode.TextDocument>();
  private readonly savingUntil = new WeakMap<vscode.TextDocument, number>();

  constructor(
    private readonly report: (save: wire.BuffersSavingParams) => Promise<unknown>,
    private readonly folders: () => string[],
  ) {}

  register(): vscode.Disposable {
    const { workspace } = vscode;
    for (const document of workspace.textDocuments) this.noteBase(document, true);
    return vscode.Disposable.from(
      workspace.onDidOpenTextDocument((document) => this.noteBase(document, true)),
      workspace.onDidSaveTextDocument((document) => this.noteBase(document, true)),
      // A reload looks just like the first keystroke, which comes before the document is dirty.
      workspace.onDidChangeTextDocument(({ document }) => this.noteBase(document, false)),
      workspace.onWillSaveTextDocument((event) => {
        const { document } = event;
        if (document.uri.scheme !== "file" || this.writing.has(document)) return;
        this.savingUntil.set(document, Date.now() + SAVE_MS);
        event.waitUntil(this.announceSave(document.uri.fsPath, document.getText()));
      }),
      // Trimming and formatting may come after that, and change what is saved.
      workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        if (contentChanges.length === 0 || Date.now() > (this.savingUntil.get(document) ?? 0))
          return;
        void this.announceSave(document.uri.fsPath, document.getText());
      }),
      workspace.onDidSaveTextDocument((document) => this.savingUntil.delete(document)),
    );
  }

  /** Keeps the user's save from counting as a running command's work. It never fails the save. */
  async announceSave(path: string, text: string): Promise<void> {
    await Promise.race([this.report({ path, text }).catch(() => undefined), delay(REPORT_MS)]);
  }

  async read(): Promise<wire.BuffersReadResponse> {
    const unsaved = vscode.workspace.textDocuments.filter(
      (document) => document.isDirty && isIn(this.folders(), document),
    );
    const buffers = unsaved.map(async (document) => ({
      path: document.uri.fsPath,
      text: document.getText(),
      base: (await this.bases.get(document))?.text ?? null,
    }));
    return { buffers: await Promise.all(buffers) };
  }

  async write(params: wire.BuffersWriteParams): Promise<wire.BuffersWriteResponse> {
    const { path, before, after, disk } = params;
    const document = openDocument(path);
    if (!document || !(await this.isSafeToSave(document, disk ?? null))) return { written: false };
    if (document.getText() !== before) return { written: false };
    // VS Code refuses the edit if a keystroke reaches the document first.
    if (!(await replaceText(document, asEdited(after)))) return { written: false };
    const { version } = document;
    this.writing.add(document);
    const saving = typeof disk === "string" ? saveOverChange(document) : document.save();
    const saved = await Promise.resolve(saving).catch(() => false);
    this.writing.delete(document);
    if (!saved && document.isDirty) {
      if (document.version === version) await replaceText(document, asEdited(before));
      throw refusal(document, "could not be saved.");
    }
    return { written: true };
  }

  /** With `isFresh` the document has just been loaded or saved, whatever its file holds by now. */
  private noteBase(document: vscode.TextDocument, isFresh: boolean): void {
    if (document.isDirty || !isIn(this.folders(), document)) return;
    const [text, shown] = [document.getText(), editedText(document)];
    const earlier = this.bases.get(document);
    const base = readText(document.uri.fsPath).then((file) => {
      if (!file) return earlier;
      const onDisk = asEdited(file.text);
      if (onDisk === shown) return { text: file.text, readsOtherwise: false };
      const [isAlike, isLegacy] = [asciiOf(onDisk) === asciiOf(shown), !isUnicode(file.encoding)];
      const isMisread = isFresh ? isAlike || isLegacy : isAlike && isLegacy;
      if (isMisread) return { text: file.text, readsOtherwise: true };
      return isFresh ? { text, readsOtherwise: false } : earlier;
    });
    this.bases.set(document, base);
  }

  /**
   * Whether the file holds what the server has taken into account. VS Code's own check before a
   * save misses a change that keeps the file's size.
   */
  private async isSafeToSave(document: vscode.TextDocument, disk: string | null) {
    const base = await this.bases.get(document);
    const bytes = await readFile(document.uri.fsPath).catch(() => null);
    if (!bytes) return true;
    const file = decode(bytes);
    if (document.getText().includes("\uFFFD") && file && !isUnicode(file.encoding)) {
      throw refusal(document, "is open in the wrong encoding, so saving it would damage it.");
    }
    // Lines that the server merged in from the disk would be saved as other characters.
    if (disk !== null && base?.readsOtherwise) return false;
    return file?.text === (disk ?? base?.text ?? file?.text);
  }
}

function isIn(folders: string[], { uri }: vscode.TextDocument): boolean {
  return uri.scheme === "file" && folders.some((root) => isInside(uri.fsPath, root));
}

/**
 * VS Code does not save over a file that is newer than the one it loaded, and an extension cannot
 * tell it to. So the file is made to look old. A write that comes after this is still noticed.
 */
async function saveOverChange(document: vscode.TextDocument): Promise<boolean> {
  const path = document.uri.fsPath;
  const { atime, mtime } = await stat(path);
  await utimes(path, atime, 1);
  const saved = await document.save();
  if (!saved) await utimes(path, atime, mtime);
  return saved;
}

/** Tells the user, and gives the error that tells the model. */
function refusal({ uri }: vscode.TextDocument, why: string): Error {
  const message = `${baseName(uri.fsPath)} ${why}`;
  void vscode.window.showWarningMessage(withoutLinks(`Treadle's edit was not made: ${message}`));
  return new Error(message);
}
