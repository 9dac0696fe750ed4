// The threads that this window has open. One is current; another stays open for as long as it
// works, waits, is unread or holds a draft.

import { setTimeout as delay } from "node:timers/promises";
import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { PermissionLevel, ViewState } from "../shared/state";
import { count, messageOf } from "../shared/words";
import { Chat, type ChatListener, titleOf } from "./chat";
import type { Notification } from "./connection";
import { forkThread, type Opened, readThread, resumeThread, startThread } from "./opening";
import { threadPolicies, UNTRUSTED_POLICIES } from "./permissions";
import { Remarks } from "./remarks";
import { BusyElsewhere, type Server } from "./server";
import type { ShelvedChat } from "./shelf";
import { SubAgents } from "./subAgents";
import { likelyRoot, workspaceRoots } from "./workspace";

const RECENT_SHOWN = 4;
// A reload ends the last window's turn, but its server may need a moment to do so.
const RELOAD_RETRIES = 3;
const RETRY_MS = 500;

export class Chats {
  readonly open = new Map<string, Chat>();
  readonly subAgents: SubAgents;
  current: Chat | null = null;
  recent: ViewState["recent"] = [];

  constructor(
    private readonly server: Server,
    private readonly memory: vscode.Memento,
    private readonly listener: ChatListener,
  ) {
    const isChat = (threadId: string) => this.open.has(threadId);
    this.subAgents = new SubAgents(server.request, isChat, () => listener.changed());
    server.onEnded(() => this.subAgents.serverEnded());
    server.onNotification((notification) => this.route(notification));
    server.onEnded((crashed) => this.open.forEach((chat) => chat.serverEnded(crashed)));
  }

  get shelved(): ShelvedChat[] {
    return [...this.open.values()].map((chat) => ({
      id: chat.threadId,
      threadId: chat.transcript.isEmpty ? null : chat.threadId,
      current: chat === this.current,
      draft: chat.unsent,
      steps: chat.steps,
      planning: chat.settings.planning,
      worktree: chat.worktree !== null,
      unread: chat !== this.current && (chat.unread || chat.busy),
    }));
  }

  /** Opens these on a new server, in place of all that is open. */
  async restore(shelved: ShelvedChat[]): Promise<void> {
    const restored: Chat[] = [];
    let current: Chat | undefined;
    for (const entry of shelved) {
      // After a restart, the user may be typing in it.
      const draft = this.open.get(entry.id ?? "")?.draft;
      const chat = await this.reopen(entry);
      if (draft) chat.draft = draft;
      else chat.draft.putBack(entry.draft);
      chat.recover(entry.draft.outbox);
      chat.steps = entry.steps;
      chat.unread = entry.unread ?? false;
      if (entry.planning && chat.unused && !chat.away) await chat.setPlanning(true);
      restored.push(chat);
      if (entry.current) current = chat;
    }
    current ??= await this.start();
    for (const chat of this.open.values()) {
      if (chat !== current && !restored.includes(chat)) this.open.delete(chat.threadId);
    }
    this.show(current);
  }

  /** A new thread. It takes what is typed meanwhile, and the draft of one that was never used. */
  async create(worktree = false): Promise<Chat> {
    const previous = this.current;
    const wasEmpty = previous?.draft.isEmpty;
    const chat = await this.start(worktree);
    if (previous && (previous.unused || wasEmpty)) moveDraft(previous, chat);
    if (previous?.unused) this.close(previous);
    this.show(chat);
    return chat;
  }

  /** Shows a thread, and takes it back if another server has it. */
  async resume(threadId: string): Promise<void> {
    const chat = this.open.get(threadId);
    this.show(chat ?? (await this.load(threadId)));
    await chat?.takeBack();
  }

  /** The fork takes what is typed meanwhile. */
  async fork(
    threadId: string,
    beforeTurnId: string | null = null,
    worktree = false,
  ): Promise<Chat> {
    const previous = this.current?.draft.isEmpty ? this.current : null;
    const { thread: origin } = await this.server.request("thread/read", { threadId });
    const name = `Fork of ${this.open.get(threadId)?.tab.title ?? titleOf(origin)}`;
    const chat = this.adopt(
      await forkThread(this.server.request, threadId, beforeTurnId, worktree),
    );
    if (previous) moveDraft(previous, chat);
    this.show(chat);
    await this.server.request("thread/name/set", { threadId: chat.threadId, name });
    return chat;
  }

  /** Its draft moves to a new thread. */
  async archive(threadId: string): Promise<void> {
    const chat = this.open.get(threadId);
    chat?.requireIdle();
    const jobs = chat?.readings.jobs.length ?? 0;
    await this.server.request("thread/archive", { threadId });
    if (chat && (chat === this.current || !chat.draft.isEmpty)) {
      const successor = await this.start();
      moveDraft(chat, successor);
      if (chat === this.current) this.current = successor;
    }
    this.open.delete(threadId);
    if (jobs)
      this.current?.note("info", `Archiving the thread ended ${count(jobs, "background job")}.`);
    await this.listRecent();
  }

  /** Full access is never remembered: each thread has to be given it. */
  async rememberPermissions(level: PermissionLevel): Promise<void> {
    if (level !== "full") await this.memory.update("permissions", level);
  }

  private show(chat: Chat): void {
    this.current = chat;
    for (const other of this.open.values()) {
      const running = (other.transcript.isLive || other.readings.jobs.length > 0) && !other.away;
      const { goal } = other.transcript;
      const pursuing = goal?.status === "active" && !goal.waiting && !other.away;
      const needed = other.busy || other.unread || running || !other.draft.isEmpty || pursuing;
      if (other !== chat && !needed) this.close(other);
    }
    this.listener.changed();
    if (chat.transcript.isEmpty) this.listRecent().catch(() => undefined);
  }

  private close({ threadId }: Chat): void {
    this.open.delete(threadId);
    // It only lets the server free the thread sooner.
    this.server.request("thread/unsubscribe", { threadId }).catch(() => undefined);
  }

  private async start(worktree = false): Promise<Chat> {
    const cwd = likelyRoot();
    const params = { cwd, runtimeWorkspaceRoots: workspaceRoots(), ...(await this.policies(cwd)) };
    return this.adopt(await startThread(this.server.request, { ...params, treadle: { worktree } }));
  }

  /** Any distrust comes first, then the user's last choice here, then their config's sandbox. */
  private async policies(cwd: string): Promise<wire.ThreadStartParams> {
    // Every folder of the workspace would be writable, so each one's trust counts.
    const reads = workspaceRoots().map((root) => this.server.request("config/read", { cwd: root }));
    const isUntrusted = (await Promise.all(reads)).some(
      ({ treadle }) => treadle?.trust === "untrusted",
    );
    if (isUntrusted) return UNTRUSTED_POLICIES;
    if (!vscode.workspace.isTrusted) return threadPolicies("ask");
    const chosen = this.memory.get<PermissionLevel>("permissions");
    if (chosen) return threadPolicies(chosen);
    const { config } = await this.server.request("config/read", { cwd });
    const configured = config["sandbox_mode"] ?? config["default_permissions"];
    return configured ? {} : { sandbox: "workspace-write" };
  }

  /** A thread that is at work in another server is opened to be read. */
  private async load(threadId: string, retries = 0): Promise<Chat> {
    try {
      return this.adopt(await resumeThread(this.server.request, threadId));
    } catch (error) {
      if (!(error instanceof BusyElsewhere)) throw error;
    }
    if (retries === 0)
      return this.adopt(await readThread(this.server.request, threadId, "elsewhere"));
    await delay(RETRY_MS);
    return this.load(threadId, retries - 1);
  }

  private async reopen({ id, threadId, worktree, draft }: ShelvedChat): Promise<Chat> {
    if (threadId === null) {
      // A first message that was on its way may have had the thread stored.
      const stored = id && draft.outbox && (await this.load(id, RELOAD_RETRIES).catch(() => null));
      return stored || (worktree ? this.startWorktreeAgain() : this.start());
    }
    try {
      return await this.load(threadId, RELOAD_RETRIES);
    } catch (error) {
      // Its draft stays with it, unless it cannot even be read.
      const copy = await readThread(this.server.request, threadId, "unresumed").catch(() => null);
      const chat = copy ? this.adopt(copy) : await this.start();
      chat.note("warning", `The last thread could not be resumed. ${messageOf(error)}`);
      return chat;
    }
  }

  private async startWorktreeAgain(): Promise<Chat> {
    try {
      return await this.start(true);
    } catch (error) {
      const chat = await this.start();
      chat.note(
        "warning",
        `This thread has no worktree, and edits your own files. ${messageOf(error)}`,
      );
      return chat;
    }
  }

  private adopt(opened: Opened): Chat {
    const remarks = new Remarks(this.memory, opened.thread.id);
    const chat = new Chat(opened, remarks, this.server.request, this.listener);
    this.open.set(chat.threadId, chat);
    return chat;
  }

  private route(notification: Notification): void {
    const { params } = notification;
    this.subAgents.hear(notification);
    if ("threadId" in params && params.threadId)
      this.open.get(params.threadId)?.apply(notification);
  }

  private async listRecent(): Promise<void> {
    const query = { cwd: workspaceRoots(), sortKey: "updated_at", limit: RECENT_SHOWN } as const;
    const { data } = await this.server.request("thread/list", query);
    this.recent = data.map((thread) => ({
      threadId: thread.id,
      title: titleOf(thread),
      updatedAt: thread.updatedAt,
    }));
    this.listener.changed();
  }
}

/** `to` is new. The page's box is left as it is, so that no key is lost while the thread changes. */
function moveDraft(from: Chat, to: Chat): void {
  [from.draft, to.draft] = [to.draft, from.draft];
}
