// The extension's parts, joined. The server starts when it is first needed, not with the window.

import * as vscode from "vscode";

import type { Action, ViewState } from "../shared/state";
import { configPlace, messageOf, placeName, withoutLinks } from "../shared/words";
import { responders } from "./approvals";
import type { Message } from "./attachments";
import { Buffers } from "./buffers";
import { Freshness } from "./changes/freshness";
import { ThreadChanges } from "./changes/thread";
import { Changes, type Surroundings } from "./changes/turns";
import type { Chat } from "./chat";
import { Chats } from "./chats";
import { EditorContext, problemsIn } from "./context";
import { Efforts } from "./efforts";
import { Hooks } from "./hooks";
import { McpServers } from "./mcp";
import { openPlace } from "./places";
import { Reviews } from "./review/reviews";
import { Server } from "./server";
import { Shelf } from "./shelf";
import { Trust } from "./trust";
import { ChatView } from "./view";
import { workspaceRoots } from "./workspace";
import { Worktrees } from "./worktrees/worktrees";

const SHELVE_MS = 300;

export class App {
  readonly log = vscode.window.createOutputChannel("Treadle", { log: true });
  readonly reviews = new Reviews();
  readonly buffers: Buffers = new Buffers(
    (save) => this.server.request("treadle/buffers/saving", save),
    () => this.folders,
  );
  readonly server: Server;
  readonly chats: Chats;
  readonly changes: Changes;
  readonly threadChanges: ThreadChanges;
  readonly freshness: Freshness;
  readonly trust: Trust;
  readonly mcp: McpServers;
  readonly hooks: Hooks;
  readonly worktrees: Worktrees;
  readonly editor: EditorContext;
  readonly view: ChatView;
  /** Set while a command makes the thread that is shown next. It tells whether that worked. */
  changingThread: Promise<boolean> | null = null;
  private readonly shelf: Shelf;
  private readonly efforts: Efforts;
  private starting: Promise<void> | null = null;
  private shelving: NodeJS.Timeout | null = null;
  private checkedFor = "";

  constructor(context: vscode.ExtensionContext, act: (app: App, action: Action) => unknown) {
    const changed = () => this.changed();
    const { version } = context.extension.packageJSON as { version: string };
    const workspace = vscode.workspace.workspaceFile?.toString() ?? workspaceRoots().join("\n");
    this.shelf = new Shelf(context.globalStorageUri.fsPath, workspace);
    this.server = new Server(version, this.log, changed);
    this.chats = new Chats(this.server, context.workspaceState, {
      changed,
      wantsAttention: (chat, what) => void this.announce(chat, what),
    });
    const { server, reviews, buffers } = this;
    const relist: Surroundings["relist"] = (chat, paths) => this.freshness.relist(chat, paths);
    this.changes = new Changes({ server, reviews, buffers, changed, relist });
    this.threadChanges = new ThreadChanges({ server, reviews, buffers, changed, relist });
    this.freshness = new Freshness(this.changes, this.threadChanges, this.log);
    this.trust = new Trust(this.server, context.workspaceState, this.reviews.documents, changed);
    this.efforts = new Efforts(this.server, changed);
    this.mcp = new McpServers(this.server, changed);
    this.hooks = new Hooks(this.server, this.chats, context.workspaceState, changed);
    this.worktrees = new Worktrees(
      server,
      this.chats,
      context.workspaceState,
      reviews.documents,
      changed,
    );
    this.editor = new EditorContext(context.workspaceState, changed);
    this.view = new ChatView(context.extensionUri, {
      state: () => this.state(),
      chat: () => this.chats.current,
      subAgents: this.chats.subAgents,
      act: (action) => void this.attempt(() => act(this, action)),
    });
    Object.assign(
      this.server.responders,
      responders(this.chats, this.buffers, this.reviews, changed),
    );
    this.server.onEnded(() => (this.checkedFor = ""));
    this.server.onEnded((crashed) => crashed && void this.announceCrash());
  }

  get chat(): Chat {
    if (!this.chats.current) throw new Error("Treadle is not running. Its view says why.");
    return this.chats.current;
  }

  /** Where the open threads work. */
  private get folders(): string[] {
    const worktrees = [...this.chats.open.values()].flatMap((chat) => chat.worktree?.path ?? []);
    return [...workspaceRoots(), ...worktrees];
  }

  /** A message of `text` and every chip on show. The draft's chips leave it. */
  compose(text: string): Message {
    const { chat } = this;
    if (/(?<!\S)@problems(?![\w/-]|\.\w)/i.test(text)) {
      const problems = problemsIn(vscode.languages.getDiagnostics());
      if (problems) chat.draft.attach(problems);
      else chat.note("info", "There are no errors or warnings in Problems to send.");
    }
    const attachments = chat.draft.takeAttachments();
    return { text, attachments: [...attachments, ...this.editor.inputs(attachments)] };
  }

  started(): Promise<void> {
    return this.starting ?? this.restart();
  }

  /** Starts a new server, and opens on it the threads that were open. */
  restart(): Promise<void> {
    const restore = async () => {
      await this.chats.restore(this.chats.current ? this.chats.shelved : await this.shelf.read());
    };
    // Stopping first ends a start that hangs.
    const previous = Promise.all([this.server.stop(), this.starting]);
    return (this.starting = previous.then(() => this.server.start(restore)));
  }

  async foldersChanged(): Promise<void> {
    if (this.server.phase.name !== "ready") return this.starting ? this.restart() : undefined;
    const roots = workspaceRoots();
    for (const chat of this.chats.open.values()) {
      const cwd = chat.worktree || roots.includes(chat.settings.cwd) ? chat.settings.cwd : roots[0];
      // A thread that is away gets the folders when it is taken back.
      if (cwd && !chat.away) await chat.configure({ cwd, runtimeWorkspaceRoots: roots });
    }
  }

  /** A thread that has not begun takes the trusted default. One that has keeps what it had. */
  async trustGranted(): Promise<void> {
    this.checkedFor = "";
    if (this.chats.current?.unused) await this.chats.create(this.chat.worktree !== null);
    this.changed();
  }

  /** A start that failed for a fault in this file is tried again. */
  async saved(path: string): Promise<void> {
    const { phase } = this.server;
    if (phase.name === "failed" && configPlace(phase.reason)?.path === path) await this.restart();
  }

  /** Runs what the user asked for, and tells them if it fails. */
  async attempt(task: () => unknown): Promise<void> {
    try {
      await task();
    } catch (error) {
      this.log.error(messageOf(error));
      void showError(messageOf(error));
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.shelve(), this.server.stop()]);
  }

  private changed(): void {
    this.view.refresh();
    this.shelving ??= setTimeout(() => void this.shelve(), SHELVE_MS);
    const chat = this.chats.current;
    this.freshness.follow(this.server.phase.name === "ready" ? chat : null);
    if (!chat || this.server.phase.name !== "ready") return;
    if (!this.server.needsModel && !chat.away) void this.efforts.follow(chat.settings);
    const subject = `${chat.threadId}/${chat.settings.cwd}/${!!chat.worktree}`;
    if (subject !== this.checkedFor) {
      this.checkedFor = subject;
      this.worktrees.follow();
      void this.hooks.check();
      this.trust
        .check(chat.settings.cwd)
        .catch((error: unknown) => this.log.warn(messageOf(error)));
    }
  }

  private async shelve(): Promise<void> {
    if (this.shelving) clearTimeout(this.shelving);
    this.shelving = null;
    if (!this.chats.current) return;
    await this.shelf.write(this.chats.shelved).catch((error: unknown) => {
      this.log.warn(`Drafts could not be saved: ${messageOf(error)}`);
    });
  }

  private state(): ViewState {
    const { server, chats } = this;
    return {
      phase: server.phase,
      needsModel: server.needsModel,
      offersEfforts: this.efforts.offered,
      restricted: !vscode.workspace.isTrusted,
      askTrust: this.trust.question,
      askHook: this.hooks.question,
      worktree: this.worktrees.state,
      worktreesWithWork: this.worktrees.holdingWork,
      warnings: [...server.warnings],
      mcpFaults: this.mcp.faults(chats.current?.threadId),
      roots: workspaceRoots(),
      tabs: [...chats.open.values()].map((chat) => chat.tab),
      recent: chats.recent,
      chat: chats.current?.state ?? null,
      threadFiles: this.threadChanges.filesOf(chats.current),
      editor: this.editor.state(chats.current?.draft.message.attachments ?? []),
    };
  }

  private async announce(chat: Chat, what: string): Promise<void> {
    const shown = this.view.visible && chat === this.chats.current;
    chat.unread = !shown;
    if (shown && vscode.window.state.focused) return;
    if (!vscode.workspace.getConfiguration("treadle").get<boolean>("notifications")) return;
    const message = withoutLinks(`Treadle ${what}: ${chat.tab.title}`);
    if (!(await vscode.window.showInformationMessage(message, "Show"))) return;
    await this.attempt(() => this.chats.resume(chat.threadId).then(() => this.view.focus()));
  }

  private async announceCrash(): Promise<void> {
    if (this.view.visible) return;
    const choice = await vscode.window.showErrorMessage("The Treadle server stopped.", "Restart");
    if (choice) await this.restart();
  }
}

async function showError(message: string): Promise<void> {
  const place = configPlace(message);
  const offers = place ? [`Open ${placeName(place)}`] : [];
  const chosen = await vscode.window.showErrorMessage(withoutLinks(message), ...offers);
  if (place && chosen) await openPlace(place, "/");
}
