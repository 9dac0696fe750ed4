// The list of this workspace's threads: search, resume, rename, fork, archive and bring back.

import * as vscode from "vscode";

import type { Thread } from "../shared/wire";
import { age } from "../shared/words";
import type { App } from "./app";
import { titleOf } from "./chat";
import { askText } from "./pickers";
import { workspaceRoots } from "./workspace";

const PAGE = 200;

interface Entry extends vscode.QuickPickItem {
  thread: Thread;
}

function button(icon: string, tooltip: string): vscode.QuickInputButton {
  return { iconPath: new vscode.ThemeIcon(icon), tooltip };
}

const RENAME = button("edit", "Rename");
const FORK = button("repo-forked", "Fork");
const ARCHIVE = button("archive", "Archive");
const SHOW_ARCHIVED = button("archive", "Show archived threads");
const SHOW_CURRENT = button("history", "Show current threads");

export function showHistory(app: App): void {
  const list = vscode.window.createQuickPick<Entry>();
  let archived = false;
  let latest = 0;
  const refresh = () =>
    app.attempt(async () => {
      const ticket = ++latest;
      list.title = archived ? "Archived threads" : "Threads of this workspace";
      list.buttons = [archived ? SHOW_CURRENT : SHOW_ARCHIVED];
      list.busy = true;
      const entries = await find(app, list.value.trim(), archived);
      if (ticket === latest) Object.assign(list, { items: entries, busy: false });
    });
  list.placeholder = "Search names and messages";
  list.onDidChangeValue(refresh);
  list.onDidTriggerButton(() => {
    archived = !archived;
    void refresh();
  });
  list.onDidTriggerItemButton(({ item: { thread }, button }) =>
    app.attempt(async () => {
      if (button === ARCHIVE) return app.worktrees.archive(thread.id).then(refresh);
      list.hide();
      await (button === FORK ? app.chats.fork(thread.id) : rename(app, thread.id, titleOf(thread)));
    }),
  );
  list.onDidAccept(() =>
    app.attempt(async () => {
      const threadId = list.selectedItems[0]?.thread.id;
      if (!threadId) return;
      list.hide();
      if (archived) await app.server.request("thread/unarchive", { threadId });
      await app.chats.resume(threadId);
      await app.view.focus();
    }),
  );
  list.onDidHide(() => list.dispose());
  list.show();
  void refresh();
}

export async function rename(
  app: App,
  threadId: string,
  current: string,
  given = "",
): Promise<void> {
  const name = given || (await askText("The thread's name", { value: current }));
  if (name) await app.server.request("thread/name/set", { threadId, name });
}

async function find(app: App, searchTerm: string, archived: boolean): Promise<Entry[]> {
  const cwd = workspaceRoots();
  const query = { archived, cwd, sortKey: "updated_at", limit: PAGE } as const;
  const { request } = app.server;
  const found: { thread: Thread; snippet?: string }[] = searchTerm
    ? (await request("thread/search", { ...query, searchTerm })).data
    : (await request("thread/list", query)).data.map((thread) => ({ thread }));
  return found.map(({ thread, snippet }) => ({
    thread,
    label: titleOf(thread),
    // Only a worktree's thread is listed under a folder that is not its own.
    description:
      (thread.id === app.chats.current?.threadId ? "current" : age(thread.updatedAt)) +
      (cwd.includes(thread.cwd) ? "" : " · worktree"),
    ...(snippet && snippet !== titleOf(thread) ? { detail: snippet.replace(/\s+/g, " ") } : {}),
    alwaysShow: true,
    buttons: archived ? [] : [RENAME, FORK, ARCHIVE],
  }));
}
