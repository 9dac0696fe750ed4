// Taking hunks out of a review's right side, and changing nothing else in it.

import { writeFile } from "node:fs/promises";
import * as vscode from "vscode";

import { baseName } from "../../shared/words";
import type { Buffers } from "../buffers";
import { encode, encodingOf, readText } from "../fileText";
import { editedText } from "../workspace";
import { asEdited, asFileText } from "./hunks";

const RELOAD_MS = 5000;

/**
 * Gives a file this text in place of what `document` shows. It is changed on disk, since saving it
 * from the editor would give all lines one ending and run the user's formatters.
 */
export async function rewriteFile(
  { path, encoding }: { path: string; encoding: string | null },
  document: vscode.TextDocument,
  text: string,
  buffers: Buffers,
): Promise<void> {
  const file = await readText(path);
  if (!file || asEdited(file.text) !== editedText(document)) {
    throw new Error(`${baseName(path)} on disk is not what the editor shows. Open it again.`);
  }
  const rewritten = { text: asFileText(text, file.text), encoding: encodingOf(file, encoding) };
  await buffers.announceSave(path, rewritten.text);
  await writeFile(path, encode(rewritten));
}

/** VS Code reloads a document some time after its file or its provider has changed. */
export function untilShown(document: vscode.TextDocument, text: string): Promise<void> {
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
    if (editedText(document) === text) finish();
  });
}
