// What the chat says of git's index: what has been staged, and what an undo has left there.

import * as vscode from "vscode";

import { count, messageOf, namesIn, shortPath } from "../../shared/words";
import type { Chat } from "../chat";
import { workspaceRoots } from "../workspace";
import type { Entry } from "./entries";
import { isStaged, stage } from "./staging";

/** The part of the built-in Git extension's interface that is used here. */
interface GitExtension {
  enabled: boolean;
  getAPI(version: 1): { git: { path: string } };
}

/** Stages `chosen`, and says what became of them and of the others in `all`. */
export async function stageAll(chat: Chat, chosen: Entry[], all: Entry[]): Promise<void> {
  const program = await gitProgram();
  if (!program) throw new Error("Git is switched off in this window, or not installed.");
  const left = new Map(all.filter((x) => x.doubtful).map((x) => [x, "it may not be Treadle's"]));
  for (const entry of chosen) {
    await stage(program, entry).catch((error: unknown) => left.set(entry, messageOf(error)));
  }
  const staged = chosen.filter((entry) => !left.has(entry));
  const lines = [...left].map(
    ([{ path }, why]) => `${shortPath(path, workspaceRoots())} is not staged: ${why}.`,
  );
  const outcome = `Staged Treadle's changes to ${count(staged.length, "file")}.`;
  chat.note(left.size ? "warning" : "info", [outcome, ...lines].join("\n"));
}

/** Undo changes only the files, so a commit would still have what was staged of `undone`. */
export async function warnIfStaged(chat: Chat, undone: Entry[]): Promise<void> {
  const program = await gitProgram();
  if (!program) return;
  const paths: string[] = [];
  for (const entry of undone) {
    // A file need not be in a repository.
    if (await isStaged(program, entry).catch(() => false)) paths.push(entry.path);
  }
  if (paths.length === 0) return;
  const names = namesIn(paths, workspaceRoots());
  chat.note("warning", `Undone, but still staged in git: ${names}. Unstage it before you commit.`);
}

async function gitProgram(): Promise<string | null> {
  const extension = await vscode.extensions.getExtension<GitExtension>("vscode.git")?.activate();
  return extension?.enabled ? extension.getAPI(1).git.path : null;
}
