// Quick picks that change the current thread: its permissions and folder, what to
// review, and how far to rewind.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { PermissionLevel } from "../shared/state";
import { folderName, permissionWords } from "../shared/words";
import type { App } from "./app";
import { turnPolicies } from "./permissions";
import { workspaceRoots } from "./workspace";

type Choice<T> = vscode.QuickPickItem & { value: T };

/** One that `stays` outlasts a click elsewhere, as a late step of several should. */
export async function pick<T>(
  title: string,
  choices: Choice<T>[] | Promise<Choice<T>[]>,
  stays = false,
) {
  const options = { title, matchOnDescription: true, ignoreFocusOut: stays };
  return (await vscode.window.showQuickPick(choices, options))?.value;
}

export async function askText(prompt: string, options: vscode.InputBoxOptions = {}) {
  const text = await vscode.window.showInputBox({ prompt, ignoreFocusOut: true, ...options });
  return text?.trim() === "" ? undefined : text?.trim();
}

export async function pickPermissions({ chat, chats, server }: App): Promise<void> {
  if (!vscode.workspace.isTrusted) return vscode.commands.executeCommand("workbench.trust.manage");
  const level = await pick<PermissionLevel | "rules">("What Treadle may do without asking", [
    ...(Object.keys(permissionWords) as PermissionLevel[]).map((value) => ({
      label: `$(${permissionWords[value].icon}) ${permissionWords[value].label}`,
      description: value === chat.settings.permissions ? "current" : "",
      detail: permissionWords[value].detail,
      value,
    })),
    {
      label: "$(law) Rules and grants…",
      detail: "See and remove what you have allowed.",
      value: "rules",
    },
  ]);
  if (!level) return;
  if (level === "rules") return vscode.commands.executeCommand("treadle.showGrants");
  if (level === "full") {
    const detail =
      "Its commands will run without a sandbox and without asking, with your keys and network.";
    const question = "Give this thread full access?";
    if (!(await vscode.window.showWarningMessage(question, { modal: true, detail }, "Allow")))
      return;
  }
  const { config } = await server.request("config/read", { cwd: chat.settings.cwd });
  await chat.configure(turnPolicies(level, config));
  await chats.rememberPermissions(level);
}

export async function pickFolder({ chat }: App): Promise<void> {
  const choices = workspaceRoots().map((root) => ({
    label: folderName(root, workspaceRoots()),
    description: root,
    value: root,
  }));
  const cwd = await pick("The folder that commands start in", choices);
  if (cwd) await chat.configure({ cwd });
}

export async function pickReviewTarget(
  instructions: string,
): Promise<wire.ReviewTarget | undefined> {
  if (instructions) return { type: "custom", instructions };
  const type = await pick<wire.ReviewTarget["type"]>("What to review", [
    { label: "Uncommitted changes", value: "uncommittedChanges" },
    { label: "This branch, against another…", value: "baseBranch" },
    { label: "A commit…", value: "commit" },
    { label: "Something else…", value: "custom" },
  ]);
  if (type === undefined) return undefined;
  if (type === "uncommittedChanges") return { type };
  const text = await {
    baseBranch: () => askText("The branch to compare with", { value: "main" }),
    commit: () => askText("The commit", { value: "HEAD" }),
    custom: () => askText("What to review, and what to look for"),
  }[type]();
  if (!text) return undefined;
  if (type === "baseBranch") return { type, branch: text };
  return type === "commit" ? { type, sha: text } : { type, instructions: text };
}

/** Goes back to just before a turn: in the files, in the conversation, or in both. */
export async function rewind({ chat, changes }: App, turnId: string): Promise<void> {
  chat.requireIdle();
  await chat.takeBack();
  const scope = await pick("Rewind to before this message", [
    {
      label: "Files and conversation",
      detail: "Undoes the changes since, and drops the messages.",
      value: "both",
    },
    { label: "Files only", detail: "Keeps the messages. You can redo each turn.", value: "files" },
    { label: "Conversation only", detail: "Leaves the files as they are.", value: "chat" },
  ]);
  if (!scope) return;
  const { turnIds, turnsWithActions } = chat.transcript;
  if (!turnIds.includes(turnId)) throw new Error("That message is no longer in the thread.");
  const later = turnIds
    .slice(turnIds.indexOf(turnId))
    .filter((id) => turnsWithActions.includes(id));
  for (const id of scope === "chat" ? [] : later.toReversed()) {
    if (!(await changes.restore(chat, "undo", id))) {
      throw new Error(
        "Rewinding stopped at a file that could not be restored. Its turn's list says why.",
      );
    }
  }
  if (scope !== "files") await chat.revert(turnId);
}
