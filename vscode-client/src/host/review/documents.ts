// The documents of a review that are not files: read-only originals, and editable proposals.
// They live in memory. Each has its file's path, which gives it the right language and name.

import { randomUUID } from "node:crypto";
import { posix } from "node:path";
import * as vscode from "vscode";

import { shortPath } from "../../shared/words";
import { workspaceRoots } from "../workspace";

export const ORIGINAL = "treadle-original";
export const PROPOSAL = "treadle-proposal";

export class Documents implements vscode.FileSystemProvider, vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  private closing = Promise.resolve();
  readonly onDidChange = this.changes.event;
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      vscode.workspace.registerTextDocumentContentProvider(ORIGINAL, this),
      vscode.workspace.registerFileSystemProvider(PROPOSAL, this, { isCaseSensitive: true }),
      // After a reload, VS Code brings back an edited proposal late, as if it were the real file.
      vscode.window.tabGroups.onDidChangeTabs(({ opened, changed }) => {
        if ([...opened, ...changed].some((tab) => this.showsForgotten(tab)))
          void this.closeForgotten();
      }),
      // An original that was only to be looked at is forgotten with its editor.
      vscode.workspace.onDidCloseTextDocument(({ uri }) => {
        if (uri.fragment === "once") this.forget(uri);
      }),
    );
  }

  create(scheme: string, path: string, text: string): vscode.Uri {
    const shown = posix.join("/", shortPath(path, workspaceRoots()));
    const uri = vscode.Uri.from({ scheme, path: shown, query: randomUUID() });
    this.texts.set(uri.query, text);
    return uri;
  }

  createForOneLook(path: string, text: string): vscode.Uri {
    return this.create(ORIGINAL, path, text).with({ fragment: "once" });
  }

  update(uri: vscode.Uri, text: string): void {
    if (!this.texts.has(uri.query)) return;
    this.texts.set(uri.query, text);
    if (uri.scheme === ORIGINAL) this.changes.fire(uri);
  }

  forget(uri: vscode.Uri): void {
    this.texts.delete(uri.query);
  }

  /** Closes the editors of documents that are forgotten, or are left from before a reload. */
  closeForgotten(): Promise<void> {
    // One at a time, since closing a tab that has just been closed fails.
    const close = () => this.closeForgottenNow();
    return (this.closing = this.closing.then(close, close));
  }

  private async closeForgottenNow(): Promise<void> {
    const tabs = () =>
      vscode.window.tabGroups.all
        .flatMap((group) => group.tabs)
        .filter((tab) => this.showsForgotten(tab));
    for (const { input } of tabs()) {
      const uri =
        input instanceof vscode.TabInputTextDiff
          ? input.modified
          : (input as vscode.TabInputText).uri;
      // Saving goes nowhere, and spares the user a question about it. A restored tab has no
      // document until it is opened.
      if (uri.scheme === PROPOSAL) await (await vscode.workspace.openTextDocument(uri)).save();
    }
    await vscode.window.tabGroups.close(tabs(), true);
  }

  private isForgotten(uri: vscode.Uri): boolean {
    return [ORIGINAL, PROPOSAL].includes(uri.scheme) && !this.texts.has(uri.query);
  }

  private showsForgotten({ input }: vscode.Tab): boolean {
    return input instanceof vscode.TabInputTextDiff
      ? this.isForgotten(input.original)
      : input instanceof vscode.TabInputText && this.isForgotten(input.uri);
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.texts.get(uri.query) ?? "";
  }

  /** The byte order mark makes VS Code use UTF-8, whatever `files.encoding` says. */
  readFile(uri: vscode.Uri): Uint8Array {
    return new TextEncoder().encode(`\uFEFF${this.provideTextDocumentContent(uri)}`);
  }

  writeFile(uri: vscode.Uri, content: Uint8Array): void {
    this.update(uri, new TextDecoder().decode(content));
  }

  stat(uri: vscode.Uri): vscode.FileStat {
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size: this.readFile(uri).length };
  }

  watch(): vscode.Disposable {
    return vscode.Disposable.from();
  }

  readDirectory = () => [];
  createDirectory = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
