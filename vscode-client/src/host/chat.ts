// One open thread: its transcript, draft, running turn and open questions.
// Nothing that the user wrote is lost: a message that the server never took goes back to the draft.

import { randomUUID } from "node:crypto";

import type * as wire from "../shared/wire";
import type { Answer, Away, ChatState, PromptContent, Reply, Settings, Tab } from "../shared/state";
import { messageOf } from "../shared/words";
import { fromInputs, joined, type Message, toInputs } from "./attachments";
import type { Connection, Notification } from "./connection";
import { Draft } from "./draft";
import { hookNews, hookStatus } from "./hookRuns";
import { type Opened, resumeThread } from "./opening";
import { levelOf } from "./permissions";
import { NO_READINGS, readingsAfter } from "./readings";
import type { Remarks } from "./remarks";
import type { Unsent } from "./shelf";
import { Transcript } from "./transcript";

export interface ChatListener {
  changed(): void;
  wantsAttention(chat: Chat, what: string): void;
}

/** A question that the server has put to the user. */
export interface OpenPrompt {
  content(): PromptContent;
  answer: Answer;
  review?: (path?: string) => Promise<void>;
  /** What the user has typed under it. It goes to the draft if the question is withdrawn. */
  typed?: string;
}

interface Outgoing {
  id: string;
  message: Message;
  queued: boolean;
  /** The turn that took it, once the server has said. */
  turnId?: string;
  /** The server does not store it until the hooks have seen it. */
  held?: boolean;
}

const GOAL_STUCK = ["blocked", "usageLimited", "budgetLimited"];

export class Chat {
  readonly threadId: string;
  readonly prompts = new Map<string, OpenPrompt>();
  transcript: Transcript;
  settings: Settings;
  draft = new Draft(() => this.listener.changed());
  steps: wire.PlanStep[] = [];
  readings = NO_READINGS;
  unread = false;
  name: string | null;
  worktree: wire.WorktreePlace | null;
  /**
   * Set while this server lacks the thread, when the transcript and settings may be out of date.
   * Only something that the user does takes it back, or two windows would pass it to and fro.
   */
  away: Away | null;
  private takingBack: Promise<void> | null = null;
  private turn: (NonNullable<ChatState["turn"]> & { id: string }) | null = null;
  private steerable = true;
  /** What names a thread that has no message, also once its goal is cleared. */
  private firstObjective: string;
  private pursuesGoal = false;
  private readonly hooks = new Map<string, string>();
  private outbox: Outgoing[] = [];
  /** Texts that wait for another thread to open. */
  private readonly inTransit = new Set<Message>();
  private changing: Promise<unknown> | null = null;

  constructor(
    opened: Opened,
    readonly remarks: Remarks,
    private readonly request: Connection["request"],
    private readonly listener: ChatListener,
  ) {
    this.threadId = opened.thread.id;
    this.name = opened.thread.name;
    this.transcript = new Transcript(opened.thread.turns, opened.goal);
    this.firstObjective = this.transcript.firstOpening.length ? "" : opened.thread.preview;
    this.worktree = opened.worktree;
    this.settings = opened.settings;
    this.away = opened.away;
  }

  get busy(): boolean {
    return this.turn !== null || this.outbox.length > 0;
  }

  get unused(): boolean {
    return this.transcript.isEmpty && !this.busy;
  }

  get state(): ChatState {
    return {
      threadId: this.threadId,
      settings: this.settings,
      away: this.turn ? null : this.away,
      turn: this.turn,
      prompts: [...this.prompts].map(([key, prompt]) => ({ ...prompt.content(), key })),
      outbox: this.outbox.map(({ id, message, queued }) => ({ id, text: message.text, queued })),
      steps: this.steps,
      goal: this.transcript.goal,
      hooks: [...this.hooks.values()],
      ...this.readings,
    };
  }

  get tab(): Tab {
    const opening = fromInputs(this.transcript.firstOpening).text;
    const title = titleOf({
      name: this.name,
      preview: opening || (this.transcript.goal?.objective ?? this.firstObjective),
    });
    const resting = this.unread ? "unread" : "idle";
    const status = this.prompts.size ? "waiting" : this.busy ? "working" : resting;
    return { threadId: this.threadId, title, status };
  }

  /** The draft, after the messages and answers that the server has not taken. It stores the rest. */
  get unsent(): Unsent {
    const outbox = this.outbox.filter(isUnstored).map(({ id, message }) => ({ id, message }));
    const answers = [...this.prompts.values()].map(({ typed = "" }) => ({
      text: typed,
      attachments: [],
    }));
    const draft = joined([...this.inTransit, ...answers, this.draft.message]);
    return outbox.length ? { ...draft, outbox } : draft;
  }

  /** Puts back in the draft those of an earlier server's messages that the thread lacks. */
  recover(outbox: Unsent["outbox"] = []): void {
    const lost = outbox.filter(({ id }) => !this.transcript.hasMessage(id));
    this.draft.putBack(joined(lost.map(({ message }) => message)));
  }

  /** Makes the thread this window's again, with what was added meanwhile. Call it before a change. */
  async takeBack(): Promise<void> {
    if (!this.away || this.turn) return;
    this.takingBack ??= resumeThread(this.request, this.threadId)
      .then((opened) => this.catchUp(opened))
      .finally(() => (this.takingBack = null));
    await this.takingBack;
  }

  /** Starts a turn, or steers the running one. A queued message waits for that turn's end. */
  async send(message: Message, queue = false): Promise<void> {
    const queued = this.turn !== null && (queue || !this.steerable);
    const entry = { id: randomUUID(), message, queued };
    this.outbox.push(entry);
    this.listener.changed();
    if (!queued) await this.deliver(entry);
  }

  unqueue(id: string): void {
    this.giveBack((entry) => entry.id === id && entry.queued);
  }

  async stop(): Promise<void> {
    const turn = this.turn;
    if (!turn || turn.stopping) return;
    turn.stopping = true;
    this.listener.changed();
    try {
      await this.request("turn/interrupt", { threadId: this.threadId, turnId: turn.id });
    } catch (error) {
      turn.stopping = false;
      if (this.turn === turn) throw error;
    }
  }

  async compact(): Promise<void> {
    await this.exclusively(() => this.request("thread/compact/start", { threadId: this.threadId }));
  }

  async review(target: wire.ReviewTarget): Promise<void> {
    await this.exclusively(() => this.request("review/start", { threadId: this.threadId, target }));
  }

  async configure(changes: Omit<wire.ThreadSettingsUpdateParams, "threadId">): Promise<void> {
    await this.takeBack();
    await this.request("thread/settings/update", { threadId: this.threadId, ...changes });
  }

  async move(modelProvider: string, model: string): Promise<void> {
    await this.takeBack();
    const { threadId } = this;
    await this.request("treadle/thread/provider/set", { threadId, modelProvider, model });
  }

  /** A message that is sent during `change` waits for it, and comes back if it fails. */
  holdingMessages<T>(change: () => Promise<T>): Promise<T> {
    const changing: Promise<T> = (this.changing ?? Promise.resolve()).then(change).finally(() => {
      if (this.changing === changing) this.changing = null;
    });
    return (this.changing = changing);
  }

  /** Saves `text` with the draft until its thread has opened, in case of a reload. */
  async keeping<T>(text: string, opening: PromiseLike<T>): Promise<T> {
    const message = { text, attachments: [] };
    this.inTransit.add(message);
    this.listener.changed();
    try {
      return await opening;
    } finally {
      this.inTransit.delete(message);
      this.listener.changed();
    }
  }

  async setPlanning(planning: boolean): Promise<void> {
    await this.takeBack();
    const settings = { model: this.settings.model, reasoning_effort: this.settings.effort };
    await this.configure({ collaborationMode: { mode: planning ? "plan" : "default", settings } });
  }

  /** Drops a turn, and all after it, from the conversation. Files stay as they are. */
  async revert(beforeTurnId: string): Promise<void> {
    await this.takeBack();
    const { threadId } = this;
    const message = fromInputs(this.transcript.opening(beforeTurnId));
    await this.request("thread/revert", { threadId, beforeTurnId });
    const { thread } = await this.request("thread/read", { threadId, includeTurns: true });
    this.transcript = new Transcript(thread.turns, this.transcript.goal);
    this.steps = [];
    this.draft.putBack(message);
  }

  requireIdle(): void {
    if (this.busy) throw new Error("Wait for this turn to end, or stop it first.");
  }

  note(level: "info" | "warning" | "error", text: string): void {
    this.transcript.note(level, text);
    this.listener.changed();
  }

  /** Shows a prompt until it is answered or withdrawn. */
  ask(prompt: Omit<OpenPrompt, "answer">, withdrawn: AbortSignal): Promise<Reply> {
    const key = randomUUID();
    return new Promise<Reply>((answer, reject) => {
      if (withdrawn.aborted) return reject(new Error("The question was withdrawn."));
      withdrawn.addEventListener("abort", () => reject(new Error("The question was withdrawn.")));
      this.prompts.set(key, { ...prompt, answer });
      this.listener.changed();
      this.listener.wantsAttention(this, "is waiting for you");
    }).finally(() => {
      if (withdrawn.aborted) this.draft.putBack({ text: this.prompts.get(key)?.typed ?? "" });
      this.prompts.delete(key);
      this.listener.changed();
    });
  }

  typedAnswer(key: string, text: string): void {
    const prompt = this.prompts.get(key);
    if (prompt) prompt.typed = text;
    this.listener.changed();
  }

  apply(notification: Notification): void {
    this.transcript.apply(notification);
    this.readings = readingsAfter(this.readings, notification);
    this.followHooks(notification);
    const { method, params } = notification;
    if (this.turn && method.startsWith("item/")) this.turn.retry = null;
    if (method === "turn/started") {
      this.turn = { id: params.turn.id, startedAtMs: Date.now(), stopping: false, retry: null };
      this.pursuesGoal = this.transcript.goal?.status === "active";
    } else if (method === "turn/completed") {
      this.endTurn(params.turn);
    } else if (method === "item/started" && params.item.type === "userMessage") {
      const { clientId } = params.item;
      this.outbox = this.outbox.filter((entry) => entry.id !== clientId);
    } else if (method === "error" && params.willRetry && this.turn) {
      const { message, additionalDetails } = params.error;
      this.turn.retry = [message, additionalDetails].filter(Boolean).join("\n");
    } else if (method === "warning") {
      // The goal's panel has its reason.
      if (params.message !== this.transcript.goal?.reason) this.note("warning", params.message);
    } else if (method === "turn/plan/updated") {
      this.steps = params.plan;
    } else if (method === "thread/goal/updated") {
      this.firstObjective ||= params.goal.objective;
    } else if (method === "thread/name/updated") {
      this.name = params.threadName;
    } else if (method === "thread/settings/updated") {
      // The meter was read against the other model's window.
      const { model, modelProvider } = params.threadSettings;
      if (model !== this.settings.model || modelProvider !== this.settings.provider)
        this.readings = { ...this.readings, usage: null };
      this.settings = settingsOf(params.threadSettings);
    } else if (method === "thread/closed") {
      this.away = "elsewhere";
    }
    this.listener.changed();
  }

  serverEnded(crashed: boolean): void {
    this.unread ||= this.turn !== null;
    this.turn = null;
    this.readings = { ...this.readings, jobs: [], ports: [] };
    this.transcript.abandon();
    this.hooks.clear();
    // A server that is asked to leave stores what it holds. The next one tells which those were.
    this.outbox = this.outbox.filter(isUnstored);
    if (crashed) this.giveBack(isUnstored);
  }

  private followHooks({ method, params }: Notification): void {
    if (method === "hook/started") {
      this.hooks.set(params.run.id, hookStatus(params.run));
    } else if (method === "hook/completed") {
      this.hooks.delete(params.run.id);
      for (const text of hookNews(params.run)) this.transcript.note("warning", text);
    } else if (method === "treadle/hooks/message") {
      const entry = this.outbox.find(({ id }) => id === params.clientId);
      if (entry) entry.held = params.state === "held";
      if (params.state === "refused") this.giveBack((other) => other === entry);
    }
  }

  private catchUp({ thread, settings, worktree }: Opened): void {
    if (thread.turns.at(-1)?.id !== this.transcript.turnIds.at(-1)) this.steps = [];
    this.transcript = new Transcript(thread.turns, this.transcript.goal);
    this.worktree = worktree;
    this.name = thread.name;
    this.settings = settings;
    this.away = null;
    this.listener.changed();
  }

  private async deliver(entry: Outgoing): Promise<void> {
    entry.queued = false;
    const remarks = this.remarks.unheard;
    const editor = { kind: "application", value: remarks.join("\n") } as const;
    try {
      await this.changing;
      await this.takeBackFor(entry.message);
      // On a running turn this steers it, with no race against that turn's end.
      const { turn } = await this.request("turn/start", {
        threadId: this.threadId,
        input: toInputs(entry.message),
        clientUserMessageId: entry.id,
        additionalContext: remarks.length ? { editor } : null,
      });
      entry.turnId = turn.id;
      this.remarks.heard(remarks);
      this.listener.changed();
    } catch (error) {
      this.giveBack((other) => other === entry);
      this.note("error", `The message was not sent. ${messageOf(error)}`);
    }
  }

  /** Windows share a thread's draft, so another may have sent this very message meanwhile. */
  private async takeBackFor({ text }: Message): Promise<void> {
    if (!this.away) return;
    const known = this.transcript.timesSaid(text);
    await this.takeBack();
    if (this.transcript.timesSaid(text) > known) {
      throw new Error("It has already been sent from elsewhere. Send it again to repeat it.");
    }
  }

  /** Runs a turn that takes no steering, so that messages typed meanwhile are queued. */
  private async exclusively(start: () => Promise<unknown>): Promise<void> {
    this.requireIdle();
    this.steerable = false;
    try {
      await this.takeBack();
      await start();
    } catch (error) {
      this.steerable = true;
      throw error;
    }
  }

  private endTurn({ id, status }: wire.Turn): void {
    this.turn = null;
    this.steerable = true;
    if (this.steps.every((step) => step.status === "completed")) this.steps = [];
    this.giveBack((entry) => entry.turnId === id || (entry.queued && status !== "completed"));
    // A message that crossed with `thread/closed` took the thread back without the newer turns.
    this.takeBack().catch((error: unknown) => this.note("warning", messageOf(error)));
    const next = this.outbox.find((entry) => entry.queued);
    if (next) void this.deliver(next);
    else if (this.transcript.goal?.status === "active") return;
    else if (this.pursuesGoal && GOAL_STUCK.includes(this.transcript.goal?.status ?? ""))
      this.listener.wantsAttention(this, "has stopped short of its goal");
    else if (status === "completed") this.listener.wantsAttention(this, "has finished");
    else if (status === "failed") this.listener.wantsAttention(this, "has failed");
  }

  private giveBack(chosen: (entry: Outgoing) => boolean): void {
    const returned = this.outbox.filter(chosen);
    this.outbox = this.outbox.filter((entry) => !returned.includes(entry));
    this.draft.putBack(joined(returned.map((entry) => entry.message)));
  }
}

export function titleOf({ name, preview }: Pick<wire.Thread, "name" | "preview">): string {
  return (name ?? preview).trim().split("\n", 1)[0]?.slice(0, 80) || "New thread";
}

function isUnstored({ turnId, held }: Outgoing): boolean {
  return !turnId || !!held;
}

function settingsOf(settings: wire.ThreadSettings): Settings {
  return {
    cwd: settings.cwd,
    provider: settings.modelProvider,
    model: settings.model,
    effort: settings.effort,
    permissions: levelOf(settings.sandboxPolicy, settings.approvalPolicy),
    planning: settings.collaborationMode.mode === "plan",
  };
}
