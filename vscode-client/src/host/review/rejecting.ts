// Taking hunks out of a review's right side, and changing nothing else in it.

import { readFile, writeFile } from "node:fs/promises";
import * as vscode from "vscode";

import { baseName } from "../../shared/words";
import { editedText, replaceText } from "../workspace";
import { asEdited, asFileText } from "./hunks";

const RELOAD_MS = 5000;

/**
 * Gives a document this text, and returns whether it could. A saved file is changed on disk, since
 * saving it from the editor would give all lines one ending and run the user's formatters.
 */
export async function rewrite(document: vscode.TextDocument, text: string): Promise<boolean> {
  if (document.uri.scheme !== "file" || document.isDirty) return replaceText(document, text);
  const path = document.uri.fsPath;
  const onDisk = await readFile(path, "utf8");
  if (asEdited(onDisk) !== editedText(document)) {
    throw new Error(`${baseName(path)} on disk is not what the editor shows. Open it again.`);
  }
  await Promise.all([nextChange(document), writeFile(path, asFileText(text, onDisk))]);
  return true;
}

/** VS Code reloads a document when its file watcher reports the write. */
function nextChange(document: vscode.TextDocument): Promise<void> {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      listener.dispose();
      resolve();
    };
    const timer = setTimeout(finish, RELOAD_MS);
    const listener = vscode.workspace.onDidChangeTextDocument((change) => {
      if (change.document === document) finish();
    });
  });
}
