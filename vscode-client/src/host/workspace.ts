// The workspace as the server sees it. The extension runs on the machine that has the files, where
// their scheme is `file` in a remote window too.

import { isAbsolute, resolve } from "node:path";
import { stat } from "node:fs/promises";
import * as vscode from "vscode";

import type { Place } from "../shared/state";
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

/** Opens a path as a model wrote it. One that names no file becomes a Quick Open search. */
export async function openPlace({ path, line, endLine }: Place, cwd: string): Promise<void> {
  const bases = isAbsolute(path) ? ["/"] : [cwd, ...workspaceRoots()];
  for (const candidate of bases.map((base) => resolve(base, path))) {
    const found = await stat(candidate).catch(() => null);
    if (!found) continue;
    const uri = vscode.Uri.file(candidate);
    if (found.isDirectory()) return vscode.commands.executeCommand("revealInExplorer", uri);
    const selection = line ? new vscode.Range(line - 1, 0, endLine ?? line - 1, 0) : undefined;
    return vscode.commands.executeCommand("vscode.open", uri, { selection });
  }
  // Quick Open reads a leading word or sign as a mode, such as ">" for commands.
  const query = path.replace(/^\W+|\s/g, "") + (line ? `:${line}` : "");
  return vscode.commands.executeCommand("workbench.action.quickOpen", query);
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
