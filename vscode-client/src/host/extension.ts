// The entry point: registers everything that the manifest promises.

import * as vscode from "vscode";

import type { CommandName } from "../shared/commands";
import { act } from "./actions";
import { App } from "./app";
import { addFiles, commands, fixProblem, run } from "./commands";
import { codeActions } from "./context";

// VS Code awaits `deactivate`, unlike a subscription, but passes it nothing.
let running: App | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const app = (running = new App(context, act));
  const { registerCommand } = vscode.commands;
  context.subscriptions.push(
    app.log,
    app.view.register(),
    app.reviews.register(),
    app.buffers.register(),
    app.freshness.register(),
    app.editor.register(),
    app.hooks.register(),
    app.worktrees,
    ...(Object.keys(commands) as CommandName[]).map((name) =>
      registerCommand(`treadle.${name}`, () => app.attempt(() => run(app, name))),
    ),
    registerCommand("treadle.addFiles", (clicked: vscode.Uri, selected?: vscode.Uri[]) =>
      app.attempt(() => addFiles(app, selected?.length ? selected : [clicked])),
    ),
    registerCommand("treadle.fixProblem", (uri: vscode.Uri, found: vscode.Diagnostic[]) =>
      app.attempt(() => fixProblem(app, uri, found)),
    ),
    vscode.languages.registerCodeActionsProvider({ scheme: "file" }, codeActions, {
      providedCodeActionKinds: [vscode.CodeActionKind.QuickFix],
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(() => app.attempt(() => app.foldersChanged())),
    vscode.workspace.onDidSaveTextDocument(({ uri }) => app.attempt(() => app.saved(uri.fsPath))),
    vscode.workspace.onDidGrantWorkspaceTrust(() => app.attempt(() => app.trustGranted())),
    vscode.workspace.onDidChangeConfiguration((change) => {
      const affects = (name: string) => change.affectsConfiguration(`treadle.${name}`);
      if (affects("path") || affects("arguments")) void app.restart();
    }),
  );
  void app.reviews.documents.closeForgotten();
}

export async function deactivate(): Promise<void> {
  await running?.close();
}
