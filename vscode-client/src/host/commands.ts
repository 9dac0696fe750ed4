// What each command does. The palette, keys, the view's buttons and slash commands all come here.

import * as vscode from "vscode";

import type { CommandName } from "../shared/commands";
import type { App } from "./app";
import { mention } from "./attachments";
import type { Chat } from "./chat";
import { excerpt, problemsIn } from "./context";
import { runGoal } from "./goal";
import { showGrants } from "./grants";
import { rename, showHistory } from "./history";
import { showJobs } from "./jobs";
import { showMcpServers } from "./mcpList";
import { pickEffort, pickModel } from "./models";
import * as pickers from "./pickers";
import * as setup from "./setup";

/** These must work while a start hangs. */
const NEED_NO_SERVER: CommandName[] = ["focus", "restart", "showLog"];
const CHANGE_THREAD: CommandName[] = [
  "newChat",
  "fork",
  "archive",
  "newWorktree",
  "forkToWorktree",
];

/** `argument` is the rest of a slash command's line. */
export async function run(app: App, name: CommandName, argument = ""): Promise<void> {
  // Nothing is awaited needlessly, or keys that came with the command would get ahead of it.
  if (app.server.phase.name !== "ready" && !NEED_NO_SERVER.includes(name)) await app.started();
  const running = Promise.resolve(commands[name](app, argument));
  if (CHANGE_THREAD.includes(name)) holdMessagesFor(app, running);
  await running;
}

function holdMessagesFor(app: App, change: Promise<unknown>): void {
  const worked = change.then(
    () => true,
    () => false,
  );
  app.changingThread = worked;
  void worked.then(() => {
    if (app.changingThread === worked) app.changingThread = null;
  });
}

export const commands: Record<CommandName, (app: App, argument: string) => unknown> = {
  focus: (app) => app.view.focus(),
  newChat: async ({ chats, view }) => {
    // A fork from before the first message is unused too, but has its origin's name and settings.
    const { current } = chats;
    if (!current?.unused || current.worktree || current.name !== null) await chats.create();
    await view.focus();
  },
  history: showHistory,
  rename: (app, name) => rename(app, begun(app).threadId, app.chat.tab.title, name),
  fork: (app) => app.chats.fork(begun(app).threadId),
  archive: (app) => app.worktrees.archive(begun(app).threadId),
  newWorktree: async (app, text) => {
    const opening = copying(app.chats.create(true));
    const chat = await (text ? app.chat.keeping(`/worktree ${text}`, opening) : opening);
    await app.view.focus();
    if (text) await chat.send(app.compose(text));
  },
  forkToWorktree: (app) => copying(app.chats.fork(begun(app).threadId, null, true)),
  worktrees: (app) => app.worktrees.manage(),
  hooks: (app) => app.hooks.manage(),
  stop: (app) => app.chat.stop(),
  retry: (app) => sendUnlessBusy(app.chat, "Try again."),
  approve: (app) => decide(app, "accept"),
  decline: (app) => decide(app, "decline"),
  undo: (app) => restoreLatest(app, "undo"),
  redo: (app) => restoreLatest(app, "redo"),
  reviewChanges,
  reviewThread: ({ chat, threadChanges }) => threadChanges.act(chat, "review"),
  stageThread: ({ chat, threadChanges }) => threadChanges.act(chat, "stage"),
  compact: (app) => begun(app).compact(),
  goal: (app, text) => runGoal(app.server, app.chat, text),
  review: async ({ chat }, instructions) => {
    const target = await pickers.pickReviewTarget(instructions);
    if (target) await chat.review(target);
  },
  plan: async (app, text) => {
    const { chat } = app;
    await chat.takeBack();
    await chat.setPlanning(text ? true : !chat.settings.planning);
    if (text) await chat.send(app.compose(text));
  },
  implementPlan: async ({ chat }) => {
    await chat.setPlanning(false);
    await sendUnlessBusy(chat, "Implement the plan.");
  },
  pickModel,
  pickEffort,
  pickPermissions: withCurrentSettings(pickers.pickPermissions),
  pickFolder: pickers.pickFolder,
  showGrants,
  showJobs,
  showMcpServers,
  addToChat: async (app) => {
    const editor = vscode.window.activeTextEditor;
    if (!editor) throw new Error("Open a file first.");
    for (const range of editor.selections) app.chat.draft.attach(excerpt(editor.document, range));
    await app.view.focus();
  },
  addProblems: async (app) => {
    const problems = problemsIn(vscode.languages.getDiagnostics());
    if (!problems) throw new Error("There are no errors or warnings in Problems.");
    app.chat.draft.attach(problems);
    await app.view.focus();
  },
  setUpModel: setup.setUpModel,
  useChatGpt: setup.useChatGpt,
  useApiKey: setup.useApiKey,
  useLocalModel: setup.useLocalModel,
  signOut: setup.signOut,
  locateExecutable: setup.locateExecutable,
  openFolder: () => vscode.commands.executeCommand("vscode.openFolder"),
  manageTrust: () => vscode.commands.executeCommand("workbench.trust.manage"),
  restart: (app) => app.restart(),
  showLog: (app) => app.log.show(),
};

export async function addFiles(app: App, uris: vscode.Uri[]): Promise<void> {
  await app.started();
  for (const uri of uris) app.chat.draft.attach(mention(uri.fsPath));
  await app.view.focus();
}

/** Prepares the message, for the user to see and send. */
export async function fixProblem(app: App, uri: vscode.Uri, found: vscode.Diagnostic[]) {
  await app.started();
  const { chat } = app;
  const document = await vscode.workspace.openTextDocument(uri);
  const { start, end } = found.map(({ range }) => range).reduce((all, range) => all.union(range));
  const problems = problemsIn([[uri, found]]);
  if (problems) chat.draft.attach(problems);
  chat.draft.attach(excerpt(document, new vscode.Range(start.line, 0, end.line + 1, 0)));
  if (!chat.draft.message.text.trim()) chat.draft.putBack({ text: "Fix this problem." });
  await app.view.focus();
}

/** For a picker that starts from the thread's settings, which another server may have changed. */
function withCurrentSettings(picker: (app: App) => Promise<void>) {
  return (app: App) => app.chat.takeBack().then(() => picker(app));
}

/** For a button that is offered at rest, so that pressing it twice sends once. */
async function sendUnlessBusy(chat: Chat, text: string): Promise<void> {
  if (!chat.busy) await chat.send({ text, attachments: [] });
}

/** A large checkout takes a while. */
function copying(opening: Promise<Chat>): Thenable<Chat> {
  const progress = { location: vscode.ProgressLocation.Notification, title: "Making a worktree" };
  return vscode.window.withProgress(progress, () => opening);
}

function begun({ chat }: App) {
  if (chat.transcript.isEmpty) throw new Error("This thread has no messages yet.");
  return chat;
}

/** A key approves only what is on the screen. */
async function decide({ view }: App, decision: "accept" | "decline"): Promise<void> {
  if (view.visible) view.post({ type: "decide", decision });
  else await view.focus();
}

async function restoreLatest({ chat, changes, view }: App, direction: "undo" | "redo") {
  chat.requireIdle();
  await chat.takeBack();
  const turnId = await changes.latest(chat, direction === "redo");
  if (!turnId) throw new Error(`This thread has no file changes to ${direction}.`);
  if (!(await changes.restore(chat, direction, turnId))) await view.focus();
}

async function reviewChanges({ chat, changes }: App): Promise<void> {
  const proposal = [...chat.prompts.values()].find((prompt) => prompt.review);
  if (proposal?.review) return proposal.review();
  const turnId = await changes.latest(chat, false);
  if (!turnId) throw new Error("This thread has no file changes to review.");
  await changes.review(chat, turnId);
}
