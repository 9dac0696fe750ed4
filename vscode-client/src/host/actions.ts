// What each of the view's actions does.

import * as vscode from "vscode";

import { parseSlash } from "../shared/commands";
import type { Action } from "../shared/state";
import type { App } from "./app";
import { run } from "./commands";
import { suggest } from "./context";
import { changeGoal } from "./goal";
import { browsePort } from "./jobs";
import { existingAmong, openPlace } from "./places";
import { terminalText } from "./present";
import { editInFork, rewind } from "./rewind";

type Actions = { [T in Action["type"]]: (app: App, action: Action & { type: T }) => unknown };

export function act(app: App, action: Action): unknown {
  return (actions[action.type] as (app: App, action: Action) => unknown)(app, action);
}

const actions: Actions = {
  ready: (app) => app.started(),
  // VS Code's own `focusedView` does not follow the focus into a webview.
  focused: (_, { focused }) =>
    vscode.commands.executeCommand("setContext", "treadle.chatFocused", focused),
  run: (app, { command }) => run(app, command),
  type: ({ chats }, { draft }) =>
    [...chats.open.values()].find((chat) => chat.draft.key === draft.key)?.draft.typed(draft),
  send: async (app, { text, queue }) => {
    // It is meant for the thread that is being opened, and must not go to the one before.
    const hasFailed =
      app.changingThread !== null && !(await app.chat.keeping(text, app.changingThread));
    const { chat } = app;
    if (hasFailed) return chat.draft.putBack({ text });
    const slash = parseSlash(text);
    if (!slash) return chat.send(app.compose(text), queue);
    try {
      await run(app, slash.command, slash.argument);
    } catch (error) {
      if (slash.argument) app.chat.draft.putBack({ text });
      throw error;
    }
  },
  dismissPlan: ({ chat }) => (chat.steps = []),
  unqueue: ({ chat }, { id }) => chat.unqueue(id),
  suggest: async ({ server, chat, view }, { word }) => {
    const suggestions = await suggest(server, chat.settings.cwd, word).catch(() => []);
    view.post({ type: "suggestions", word, suggestions });
  },
  attach: ({ chat }, { input }) => chat.draft.attach(input),
  detach: ({ chat }, { index }) => chat.draft.detach(index),
  toggleEditor: ({ editor }) => editor.toggle(),
  typeAnswer: ({ chat }, { key, text }) => chat.typedAnswer(key, text),
  answer: ({ chat }, { key, reply }) => chat.prompts.get(key)?.answer(reply),
  reviewProposal: ({ chat }, { key, path }) => chat.prompts.get(key)?.review?.(path),
  loadChanges: ({ chat, changes, log }, { turnId }) =>
    changes.list(chat, turnId).catch((error: unknown) => log.warn(String(error))),
  reviewTurn: ({ chat, changes }, { turnId, path }) => changes.review(chat, turnId, path),
  undo: ({ chat, changes }, { turnId, path }) => changes.restore(chat, "undo", turnId, path),
  redo: ({ chat, changes }, { turnId, path }) => changes.restore(chat, "redo", turnId, path),
  threadChanges: ({ chat, threadChanges }, { verb, path }) => threadChanges.act(chat, verb, path),
  forkAt: (app, { turnId }) => editInFork(app, turnId),
  rewindTo: (app, { turnId }) => rewind(app, turnId),
  openThread: ({ chats, view }, { threadId }) => chats.resume(threadId).then(() => view.focus()),
  findPaths: async ({ chats, view }, { paths }) => {
    // The page also asks while it explains why there is no thread.
    const cwd = chats.current?.settings.cwd;
    if (cwd) view.post({ type: "existing", paths: await existingAmong(paths, cwd) });
  },
  openPlace: ({ chats }, { place }) => openPlace(place, chats.current?.settings.cwd ?? "/"),
  openOutput: async ({ chat, chats, reviews }, { turnId, index }) => {
    const isOwn = chat.transcript.turnIds.includes(turnId);
    const item = (isOwn ? chat.transcript : chats.subAgents.transcriptOf(turnId))?.itemAt(index);
    if (item?.type !== "commandExecution") return;
    const output = terminalText(item.aggregatedOutput ?? "");
    await vscode.window.showTextDocument(reviews.documents.createForOneLook("/output.log", output));
  },
  endProcess: ({ server, chat: { threadId } }, { processId }) =>
    server.request("thread/backgroundTerminals/terminate", { threadId, processId }),
  browsePort: (app, { port }) => browsePort(app, app.chat.threadId, port),
  signInMcp: ({ mcp, chat }, { name }) => mcp.signIn(chat.threadId, name),
  retryMcp: ({ mcp }) => mcp.reload(),
  dismissMcp: ({ mcp }, { name }) => mcp.dismiss(name),
  copy: (_, { text }) => vscode.env.clipboard.writeText(text),
  insert: (_, { text }) => {
    const editor = vscode.window.activeTextEditor;
    if (!editor) throw new Error("Open a file first.");
    return editor.edit((edit) => edit.replace(editor.selection, text));
  },
  complain: (_, { text }) => Promise.reject(new Error(text)),
  trust: ({ trust, hooks, chat }, { trusted }) =>
    trust.answer(trusted, chat.settings.cwd).then(() => hooks.check()),
  trustHook: ({ hooks }, { key, hash, trusted }) => hooks.answer(key, hash, trusted),
  goal: ({ server, chat }, { change }) => changeGoal(server, chat, change),
  worktree: ({ worktrees }, { deed, path }) => worktrees.current?.do(deed, path),
  watchAgent: ({ chats }, { agentId, messageId, rows }) =>
    chats.subAgents.watch(agentId, messageId, rows),
  dismiss: ({ server }, { warning }) => server.warnings.delete(warning),
};
