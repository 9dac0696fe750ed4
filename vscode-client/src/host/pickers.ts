// Quick picks that change the current thread: its model, effort, permissions and folder, what to
// review, and how far to rewind.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { PermissionLevel } from "../shared/state";
import { folderName, permissionWords } from "../shared/words";
import type { App } from "./app";
import type { Chat } from "./chat";
import { turnPolicies } from "./permissions";
import { workspaceRoots } from "./workspace";

type Choice<T> = vscode.QuickPickItem & { value: T };

export async function pick<T>(title: string, choices: Choice<T>[] | Promise<Choice<T>[]>) {
  const options = { title, matchOnDescription: true };
  return (await vscode.window.showQuickPick(choices, options))?.value;
}

export async function askText(prompt: string, options: vscode.InputBoxOptions = {}) {
  const text = await vscode.window.showInputBox({ prompt, ignoreFocusOut: true, ...options });
  return text?.trim() === "" ? undefined : text?.trim();
}

export async function pickModel(app: App): Promise<void> {
  const { chat } = app;
  const choices = listModels(app, chat.settings.provider).then(
    (models): Choice<wire.Model | "other" | "provider">[] => [
      ...models.map((model) => ({
        label: model.displayName,
        description: model.model === chat.settings.model ? "current" : model.description,
        value: model,
      })),
      { label: "$(edit) Another model…", value: "other" },
      { label: "$(plug) Another provider…", value: "provider" },
    ],
  );
  const choice = await pick("Model", choices);
  if (choice === "provider") return vscode.commands.executeCommand("treadle.setUpModel");
  if (choice === "other") {
    const model = await askText("The model's name at your provider");
    if (model) await useModel(app, chat, { model });
  } else if (choice) {
    const { effort } = chat.settings;
    const efforts = choice.supportedReasoningEfforts.map((option) => option.reasoningEffort);
    const fits = !effort || efforts.length === 0 || efforts.includes(effort);
    const fallback = fits ? {} : { effort: choice.defaultReasoningEffort };
    await useModel(app, chat, { model: choice.model, ...fallback });
  }
}

export async function pickEffort(app: App): Promise<void> {
  const { chat } = app;
  const { provider, model: name, effort: current } = chat.settings;
  const model = (await listModels(app, provider)).find((each) => each.model === name);
  const options =
    model?.supportedReasoningEfforts ??
    ["low", "medium", "high"].map((reasoningEffort) => ({ reasoningEffort, description: "" }));
  if (options.length === 0) throw new Error(`${name} has no setting for reasoning effort.`);
  const choices = options.map(({ reasoningEffort: value, description }) => ({
    label: value,
    description: value === current ? "current" : description,
    value,
  }));
  const effort = await pick("Reasoning effort", choices);
  if (effort) await useModel(app, chat, { effort });
}

export async function pickPermissions({ chat, chats, server }: App): Promise<void> {
  if (!vscode.workspace.isTrusted) return vscode.commands.executeCommand("workbench.trust.manage");
  const level = await pick(
    "What Treadle may do without asking",
    (Object.keys(permissionWords) as PermissionLevel[]).map((value) => ({
      label: `$(${permissionWords[value].icon}) ${permissionWords[value].label}`,
      description: value === chat.settings.permissions ? "current" : "",
      detail: permissionWords[value].detail,
      value,
    })),
  );
  if (!level) return;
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

export async function listModels({ server }: App, modelProvider: string): Promise<wire.Model[]> {
  return (await server.request("model/list", { modelProvider })).data;
}

/** For this thread, and as the default of new ones unless they use another provider. */
async function useModel(app: App, chat: Chat, choice: { model?: string; effort?: string }) {
  await chat.configure(choice);
  if (chat.settings.provider !== (await defaultProvider(app))) return;
  await writeConfig(app, { model: choice.model, model_reasoning_effort: choice.effort });
}

export async function defaultProvider({ server }: App): Promise<unknown> {
  return (await server.request("config/read", {})).config["model_provider"] ?? "openai";
}

/** A null removes its key, and an undefined leaves it alone. */
export async function writeConfig({ server }: App, values: Record<string, unknown>): Promise<void> {
  const edits = Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([keyPath, value]) => ({ keyPath, value, mergeStrategy: "replace" as const }));
  await server.request("config/batchWrite", { edits });
}
