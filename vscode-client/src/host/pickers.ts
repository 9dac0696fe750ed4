// Quick picks that change the current thread: its permissions and folder, and what to review.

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
