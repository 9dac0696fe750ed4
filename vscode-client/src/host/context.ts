// What the editor can add to a message: the active file or selection, Problems, files and skills.
// Nothing goes to the model that was not first shown as a chip.

import { join } from "node:path";
import * as vscode from "vscode";

import type { UserInput } from "../shared/wire";
import { slashCommands } from "../shared/commands";
import type { Suggestion, ViewState } from "../shared/state";
import { baseName, isInside, shortPath } from "../shared/words";
import * as attachments from "./attachments";
import type { Server } from "./server";
import { workspaceRoots } from "./workspace";

const FILES_SUGGESTED = 30;
const SELECTION_LIMIT = 200_000;

/** The chip that follows the active editor. */
export class EditorContext {
  private included: boolean;
  private input: UserInput | null = null;

  constructor(
    private readonly memory: vscode.Memento,
    private readonly changed: () => void,
  ) {
    const wanted = vscode.workspace
      .getConfiguration("treadle")
      .get<boolean>("attachActiveEditor", true);
    this.included = wanted && !memory.get("editorLeftOut", false);
  }

  register(): vscode.Disposable {
    this.follow();
    return vscode.Disposable.from(
      vscode.window.onDidChangeActiveTextEditor(() => this.follow()),
      vscode.window.onDidChangeTextEditorSelection(() => this.follow()),
    );
  }

  /** `attached` is what the draft already holds: the same thing is not offered twice. */
  state(attached: UserInput[]): ViewState["editor"] {
    const input = this.besides(attached);
    return input && { chip: attachments.chipOf(input), included: this.included };
  }

  inputs(attached: UserInput[]): UserInput[] {
    // The selected text may have changed without the selection moving.
    this.follow();
    const input = this.besides(attached);
    return input && this.included ? [input] : [];
  }

  toggle(): void {
    this.included = !this.included;
    void this.memory.update("editorLeftOut", !this.included);
    this.changed();
  }

  private besides(attached: UserInput[]): UserInput | null {
    const placeOf = (input: UserInput) => JSON.stringify(attachments.chipOf(input).place);
    const place = this.input && placeOf(this.input);
    return attached.some((other) => placeOf(other) === place) ? null : this.input;
  }

  private follow(): void {
    const editor = vscode.window.activeTextEditor;
    const { uri } = editor?.document ?? {};
    // A file from outside the workspace goes only where the user adds it.
    const ours =
      uri?.scheme === "file" && workspaceRoots().some((root) => isInside(uri.fsPath, root));
    this.input = editor && ours ? excerpt(editor.document, editor.selection) : null;
    this.changed();
  }
}

/** The selected lines, or just the file's name when there are none or too many. */
export function excerpt(document: vscode.TextDocument, range: vscode.Range): UserInput {
  const path = document.uri.scheme === "file" ? document.uri.fsPath : document.uri.path;
  const size = document.offsetAt(range.end) - document.offsetAt(range.start);
  if (size === 0 || size > SELECTION_LIMIT) return attachments.activeFile(path);
  const endLine = range.end.character === 0 ? range.end.line : range.end.line + 1;
  const place = { path, line: range.start.line + 1, endLine };
  return attachments.selection(place, document.languageId, document.getText(range));
}

/** The errors and warnings among these, errors first. */
export function problemsIn(found: [vscode.Uri, readonly vscode.Diagnostic[]][]): UserInput | null {
  const problems = found
    .filter(([uri]) => uri.scheme === "file")
    .flatMap(([uri, diagnostics]) => diagnostics.map((diagnostic) => ({ uri, diagnostic })))
    .filter(({ diagnostic }) => isSerious(diagnostic))
    .sort((one, other) => one.diagnostic.severity - other.diagnostic.severity)
    .map(({ uri, diagnostic: { range, severity, message, source } }) => ({
      path: uri.fsPath,
      line: range.start.line + 1,
      severity: severity === vscode.DiagnosticSeverity.Error ? "error" : "warning",
      message: source ? `${message} (${source})` : message,
    }));
  return problems.length ? attachments.problems(problems) : null;
}

function isSerious({ severity }: vscode.Diagnostic): boolean {
  return severity <= vscode.DiagnosticSeverity.Warning;
}

export const codeActions: vscode.CodeActionProvider = {
  provideCodeActions(document, range, { diagnostics, triggerKind }) {
    const serious = diagnostics.filter(isSerious);
    // Only when asked for: a light bulb on every selection would be noise.
    const addable = !range.isEmpty && triggerKind === vscode.CodeActionTriggerKind.Invoke;
    return [
      ...(serious.length
        ? [quickFix("Fix with Treadle", "fixProblem", document.uri, serious)]
        : []),
      ...(addable ? [quickFix("Add to Treadle Chat", "addToChat")] : []),
    ];
  },
};

function quickFix(title: string, command: string, ...args: unknown[]): vscode.CodeAction {
  const action = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
  action.command = { title, command: `treadle.${command}`, arguments: args };
  return action;
}

/** Completions for a word that starts with `@` (context), `$` (skills) or `/` (commands and skills). */
export async function suggest(server: Server, cwd: string, word: string): Promise<Suggestion[]> {
  const query = word.slice(1);
  if (word.startsWith("@")) return [...problemsSuggestion(query), ...(await files(server, query))];
  const commands = slashCommands
    .filter(({ name }) => word.startsWith("/") && name.startsWith(query))
    .map(({ name, command, detail }): Suggestion => {
      return { icon: "", label: `/${name}`, detail, insert: "", action: { type: "run", command } };
    });
  return [...commands, ...(await skills(server, cwd, query))];
}

function problemsSuggestion(query: string): Suggestion[] {
  const input = "problems".startsWith(query.toLowerCase())
    ? problemsIn(vscode.languages.getDiagnostics())
    : null;
  if (!input) return [];
  const detail = attachments.chipOf(input).label;
  return [
    { icon: "warning", label: "Problems", detail, insert: "", action: { type: "attach", input } },
  ];
}

async function files(server: Server, query: string): Promise<Suggestion[]> {
  const roots = workspaceRoots();
  const found = query
    ? (
        await server.request("fuzzyFileSearch", { query, roots, cancellationToken: "composer" })
      ).files.map((file) => ({
        path: join(file.root, file.path),
        folder: file.match_type === "directory",
      }))
    : openFiles().map((path) => ({ path, folder: false }));
  return found.slice(0, FILES_SUGGESTED).map(({ path, folder }) => ({
    icon: folder ? "folder" : "file",
    label: baseName(path),
    detail: shortPath(path, roots).split("/").slice(0, -1).join("/"),
    insert: `${shortPath(path, roots)} `,
    action: { type: "attach", input: attachments.mention(path) },
  }));
}

function openFiles(): string[] {
  const inputs = vscode.window.tabGroups.all.flatMap((group) => group.tabs.map((tab) => tab.input));
  const uris = inputs.flatMap((input) => (input instanceof vscode.TabInputText ? input.uri : []));
  return [...new Set(uris.filter((uri) => uri.scheme === "file").map((uri) => uri.fsPath))];
}

async function skills(server: Server, cwd: string, query: string): Promise<Suggestion[]> {
  const { data } = await server.request("skills/list", { cwds: [cwd] });
  return data
    .flatMap((entry) => entry.skills)
    .filter(({ name, enabled }) => enabled && name.toLowerCase().startsWith(query.toLowerCase()))
    .map(({ name, path, description, shortDescription }) => ({
      icon: "lightbulb",
      label: name,
      detail: shortDescription ?? description,
      insert: "",
      action: { type: "attach", input: { type: "skill", name, path } },
    }));
}
