// Paths as a model writes them: from the thread's folder, from a workspace folder, or by name alone.

import { stat } from "node:fs/promises";
import { isAbsolute, resolve } from "node:path";
import * as vscode from "vscode";

import type { Place } from "../shared/state";
import { workspaceRoots } from "./workspace";

const SEARCHED = /^[\p{L}\p{N}_/@+-][\p{L}\p{N}_./@+-]*\.[a-z]\w*$/iu;
const MOST_MATCHES = 1000;

/** A word that is only some folder's name, such as `test`, is too likely to mean something else. */
export async function existingAmong(paths: string[], cwd: string): Promise<string[]> {
  const found = await Promise.all(paths.map((path) => locate(path, cwd)));
  const direct = paths.filter(
    (path, index) => found[index]?.isFile || (found[index] && path.includes("/")),
  );
  const rest = paths.filter(
    (path, index) => !found[index] && !isAbsolute(path) && SEARCHED.test(path),
  );
  const deeper = rest.length
    ? await vscode.workspace.findFiles(`**/{${rest.join(",")}}`, undefined, MOST_MATCHES)
    : [];
  return [...direct, ...rest.filter((path) => deeper.some((uri) => uri.path.endsWith(`/${path}`)))];
}

/** A path that leads nowhere as it stands becomes a Quick Open search. */
export async function openPlace({ path, line, endLine }: Place, cwd: string): Promise<void> {
  const found = await locate(path, cwd);
  if (!found) {
    // Quick Open reads a leading word or sign as a mode, such as ">" for commands.
    const query = path.replace(/^\W+|\s/g, "") + (line ? `:${line}` : "");
    return vscode.commands.executeCommand("workbench.action.quickOpen", query);
  }
  if (!found.isFile) return vscode.commands.executeCommand("revealInExplorer", found.uri);
  const selection = line ? new vscode.Range(line - 1, 0, endLine ?? line - 1, 0) : undefined;
  return vscode.commands.executeCommand("vscode.open", found.uri, { selection });
}

async function locate(path: string, cwd: string) {
  const bases = isAbsolute(path) ? ["/"] : [cwd, ...workspaceRoots()];
  for (const candidate of bases.map((base) => resolve(base, path))) {
    const found = await stat(candidate).catch(() => null);
    if (found) return { uri: vscode.Uri.file(candidate), isFile: !found.isDirectory() };
  }
  return null;
}
