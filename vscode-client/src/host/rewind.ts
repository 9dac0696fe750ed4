// Going back to just before a message, in this thread or in a fork. The user sees first what would
// happen to the files, and they are then taken back together or not at all.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import { count, messageOf, namesIn, shortPath } from "../shared/words";
import type { App } from "./app";
import { fromInputs } from "./attachments";
import { entriesOf } from "./changes/entries";
import { warnIfStaged } from "./changes/gitIndex";
import { lookAt } from "./changes/reviewing";
import type { Chat } from "./chat";
import { workspaceRoots } from "./workspace";

type Scope = "both" | "files" | "conversation";
type Preview = wire.ThreadUndoResponse & { failure?: string };
type Choice = vscode.QuickPickItem & { scope?: Scope; path?: string };

const KEEPS_FILES = "Leaves the files as they are.";

export async function rewind(app: App, turnId: string): Promise<void> {
  const { chat } = app;
  chat.requireIdle();
  await chat.takeBack();
  const preview = await previewFrom(app, chat, turnId);
  const restores = `Restores ${count(preview.files?.length ?? 0, "file")}`;
  const scope = await choose(app, "Rewind to before this message", preview, [
    {
      label: "Files and conversation",
      detail: `${restores}, and drops the messages.`,
      scope: "both",
    },
    { label: "Files only", detail: `${restores}, and keeps the messages.`, scope: "files" },
    { label: "Conversation only", detail: KEEPS_FILES, scope: "conversation" },
  ]);
  if (!scope) return;
  chat.requireIdle();
  const result = scope === "conversation" ? null : await restore(app, chat, turnId, preview);
  if (scope !== "files") await chat.revert(turnId);
  if (result) await report(chat, result, preview);
}

export async function editInFork(app: App, turnId: string): Promise<void> {
  const { chat, chats, view } = app;
  const { turnIds, turnsWithActions } = chat.transcript;
  const message = fromInputs(chat.transcript.opening(turnId));
  // Undo needs the thread at rest and in this window. A fork does not.
  const preview = chat.busy || chat.away ? null : await previewFrom(app, chat, turnId);
  const mayHaveChanges =
    preview && !preview.failure
      ? [preview.files ?? [], preview.conflicts, preview.skipped].some((list) => list.length > 0)
      : turnIds.slice(turnIds.indexOf(turnId)).some((id) => turnsWithActions.includes(id));
  let result: wire.ThreadUndoResponse | null = null;
  if (preview?.files?.length) {
    const scope = await choose(app, "Both threads share the files", preview, [
      { label: "Fork, and keep later changes", detail: KEEPS_FILES, scope: "conversation" },
      {
        label: "Fork, and undo later changes",
        detail: `Restores ${count(preview.files.length, "file")}. The first thread can redo them.`,
        scope: "both",
      },
    ]);
    if (!scope) return;
    if (scope === "both") result = await restore(app, chat, turnId, preview);
  }
  const fork = await chats.fork(chat.threadId, turnId);
  fork.draft.putBack(message);
  if (result && preview) await report(fork, result, preview);
  else if (mayHaveChanges) {
    fork.note("info", "Files stay as the later turns left them. Undo those in the first thread.");
  }
  await view.focus();
}

/** The conversation can go back even if the files cannot, as when nothing could be recorded. */
function previewFrom(app: App, chat: Chat, turnId: string): Promise<Preview> {
  return undoFrom(app, chat, turnId, true).catch((error: unknown) => {
    return { applied: false, restored: [], conflicts: [], skipped: [], failure: messageOf(error) };
  });
}

function undoFrom({ server }: App, { threadId }: Chat, fromTurnId: string, preview: boolean) {
  return server.request("treadle/thread/undo", { threadId, fromTurnId, preview });
}

/** Offers those of `choices` that can be carried out, above the files. Picking a file shows it. */
async function choose(
  { reviews }: App,
  title: string,
  preview: Preview,
  choices: Choice[],
): Promise<Scope | undefined> {
  const entries = entriesOf({ files: preview.files ?? [] });
  const { conflicts } = preview;
  const canRestore = entries.length > 0 && conflicts.length === 0;
  const restored = entries.map(({ path }) => path);
  const items = [
    ...choices.filter(({ scope }) => canRestore || scope === "conversation"),
    ...fileItems("warning", "edited since in the same lines", conflicts),
    ...leftBy(preview).flatMap(({ why, paths }) =>
      fileItems("circle-slash", `stays: ${why}`, paths),
    ),
    ...fileItems("discard", "would be restored", canRestore ? restored : []),
  ];
  const otherwise = conflicts.length
    ? `No file can be restored, since later edits collide in ${named(conflicts)}`
    : (preview.failure ?? "There are no file changes that can be taken back");
  const placeHolder = canRestore ? "Pick a file to see how it would change" : otherwise;
  for (;;) {
    const choice = await vscode.window.showQuickPick(items, { title, placeHolder });
    if (!choice?.path) return choice?.scope;
    const { path } = choice;
    const entry = entries.find((each) => each.path === path);
    await lookAt(reviews, entry ?? { path, texts: null }, "if restored");
  }
}

function fileItems(icon: string, description: string, paths: string[]): Choice[] {
  const items = paths.map((path) => ({
    label: shortPath(path, workspaceRoots()),
    iconPath: new vscode.ThemeIcon(icon),
    description,
    path,
  }));
  return items.length ? [{ label: "", kind: vscode.QuickPickItemKind.Separator }, ...items] : [];
}

async function restore(app: App, chat: Chat, turnId: string, preview: wire.ThreadUndoResponse) {
  await chat.takeBack();
  await app.reviews.endReviewsOf(preview.files?.map(({ path }) => path) ?? []);
  const result = await undoFrom(app, chat, turnId, false);
  await app.freshness.relist(chat, result.restored);
  if (result.applied) return result;
  const unwritable = result.skipped.filter((path) => !preview.skipped.includes(path));
  throw new Error(
    `Nothing was rewound, since ${named([...result.conflicts, ...unwritable])} could not be restored.`,
  );
}

async function report(chat: Chat, result: wire.ThreadUndoResponse, preview: Preview) {
  for (const { why, paths } of leftBy(result)) {
    chat.note("warning", `Not restored (${why}): ${named(paths)}`);
  }
  // A preview goes from the agent's text to the restored one.
  const undone = entriesOf({ files: preview.files ?? [] }).map(({ texts, ...entry }) => ({
    ...entry,
    texts: texts && { before: texts.after, after: texts.before },
  }));
  await warnIfStaged(chat, undone);
}

function leftBy({ skipped, doubtful }: wire.ThreadUndoResponse) {
  return [
    { why: "may not be Treadle's change", paths: doubtful ?? [] },
    { why: "undo does not cover it", paths: skipped.filter((path) => !doubtful?.includes(path)) },
  ].filter(({ paths }) => paths.length > 0);
}

function named(paths: string[]): string {
  return namesIn(paths, workspaceRoots());
}
