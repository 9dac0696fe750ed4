// Unsaved buffers, for the server. A buffer is written only if it still holds what the server read,
// so typing during a patch is never lost.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import { isInside } from "../shared/words";
import { asEdited } from "./review/hunks";
import { openDocument, replaceText, workspaceRoots } from "./workspace";

export function readBuffers(): Promise<wire.BuffersReadResponse> {
  const roots = workspaceRoots();
  const buffers = vscode.workspace.textDocuments
    .filter(({ isDirty, uri }) => isDirty && uri.scheme === "file")
    .filter(({ uri }) => roots.some((root) => isInside(uri.fsPath, root)))
    .map((document) => ({ path: document.uri.fsPath, text: document.getText() }));
  return Promise.resolve({ buffers });
}

export async function writeBuffer(
  params: wire.BuffersWriteParams,
): Promise<wire.BuffersWriteResponse> {
  const document = openDocument(params.path);
  if (document?.getText() !== params.before) return { written: false };
  // VS Code refuses the edit if a keystroke reaches the document first.
  const written = await replaceText(document, asEdited(params.after));
  if (written) await document.save();
  return { written };
}
