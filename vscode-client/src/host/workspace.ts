// The workspace as the server sees it. The extension runs on the machine that has the files, where
// their scheme is `file` in a remote window too.

import * as vscode from "vscode";

import { asEdited, hunksBetween } from "./review/hunks";

export function workspaceRoots(): string[] {
  return (vscode.workspace.workspaceFolders ?? [])
    .filter((folder) => folder.uri.scheme === "file")
    .map((folder) => folder.uri.fsPath);
}

/** The folder that a new thread works in: the active file's, or else the first. */
export function likelyRoot(): string {
  const active = vscode.window.activeTextEditor?.document.uri;
  const folder = active?.scheme === "file" && vscode.workspace.getWorkspaceFolder(active);
  const root = folder ? folder.uri.fsPath : workspaceRoots()[0];
  if (!root) throw new Error("Open a folder first.");
  return root;
}

export function openDocument(path: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(
    ({ uri }) => uri.scheme === "file" && uri.fsPath === path,
  );
}

/** Makes a document's text `text` in one undo step, leaving cursors outside the change alone. */
export async function replaceText(document: vscode.TextDocument, text: string): Promise<boolean> {
  const edit = new vscode.WorkspaceEdit();
  for (const { oldStart, removed, added } of hunksBetween(editedText(document), text)) {
    const lines = new vscode.Range(oldStart, 0, oldStart + removed.length, 0);
    edit.replace(document.uri, document.validateRange(lines), added.join(""));
  }
  return vscode.workspace.applyEdit(edit);
}

export function editedText(document: vscode.TextDocument): string {
  return asEdited(document.getText());
}

export function watchFiles(
  pattern: vscode.GlobPattern,
  touched: (path: string) => unknown,
): vscode.Disposable {
  const watcher = vscode.workspace.createFileSystemWatcher(pattern);
  const events = [watcher.onDidCreate, watcher.onDidChange, watcher.onDidDelete];
  return vscode.Disposable.from(
    watcher,
    ...events.map((event) => event(({ fsPath }) => touched(fsPath))),
  );
}
