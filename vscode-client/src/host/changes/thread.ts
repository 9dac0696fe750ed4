// All that the current thread has changed, apart from the user's own edits: to review, accept, take
// back and stage in git.

import type { ThreadChangesVerb, ThreadFile } from "../../shared/state";
import { baseName } from "../../shared/words";
import type { Chat } from "../chat";
import { type Entry, namesOf, summarise } from "./entries";
import { stageAll, warnIfStaged } from "./gitIndex";
import { acceptHunks, acceptWhole, listThread } from "./outstanding";
import { reviewOnDisk, type Subject } from "./reviewing";
import { noteDecision, requireRestored, type Surroundings } from "./turns";

export class ThreadChanges {
  private readonly lists = new WeakMap<Chat, ThreadFile[]>();

  constructor(private readonly around: Surroundings) {}

  filesOf(chat: Chat | null): ThreadFile[] {
    return (chat && this.lists.get(chat)) ?? [];
  }

  async refresh(chat: Chat): Promise<void> {
    // A thread that was rewound to its start may still have changes. One that is new has none.
    if (chat.transcript.isEmpty && !this.lists.has(chat)) return;
    const { open, accepted } = await this.fetch(chat);
    const files = [
      ...open.map((entry) => ({ ...summarise(entry), accepted: false })),
      ...accepted.map((entry) => ({ ...summarise(entry), accepted: true })),
    ];
    this.lists.set(chat, files);
    this.around.changed();
  }

  /** For one file, or for all that are surely the agent's. */
  async act(chat: Chat, verb: ThreadChangesVerb, path?: string): Promise<void> {
    if (verb === "review") return this.review(chat, path);
    // The worktree's index is not the one that the user commits from.
    if (verb === "stage" && chat.worktree) {
      throw new Error(
        "This thread's changes are in a worktree. Apply them, or keep them as a branch.",
      );
    }
    // What a running turn has changed is not in the list that the user sees.
    chat.requireIdle();
    const { server, reviews, relist } = this.around;
    const { entries } = await listThread(server, chat, verb !== "accept");
    const chosen = entries.filter((entry) => (path ? entry.path === path : !entry.doubtful));
    if (verb === "stage") return stageAll(chat, chosen, path ? [] : entries);
    const names = chosen.flatMap(namesOf);
    await reviews.endReviewsOf(names);
    try {
      if (verb === "accept") await acceptWhole(server, chat, names);
      else for (const entry of chosen) await this.undo(chat, entry, null);
    } finally {
      await relist(chat, names);
    }
  }

  private async review(chat: Chat, path: string | undefined): Promise<void> {
    const { server } = this.around;
    const { open, accepted } = await this.fetch(chat);
    if (open.length + accepted.length === 0) throw new Error("This thread has no file changes.");
    const subject: Subject = {
      entries: [...open, ...accepted],
      unaccepted: (entry) => (open.includes(entry) ? entry : undefined),
      acceptHunks: (entry, base, chosen) =>
        acceptHunks(server, chat, entry.path, { base, chosen, exactly: false }),
      decideWhole: async (entry, verdict) =>
        verdict === "accept"
          ? acceptWhole(server, chat, namesOf(entry))
          : this.undo(chat, entry, await this.firstUnacceptedTurn(chat, entry)),
      decided: (entry, verdict) => noteDecision(this.around, chat, namesOf(entry), verdict),
    };
    await reviewOnDisk(subject, path, this.around);
  }

  private async fetch(chat: Chat): Promise<{ open: Entry[]; accepted: Entry[] }> {
    const { entries: open } = await listThread(this.around.server, chat);
    const { entries: all } = await listThread(this.around.server, chat, true);
    const names = new Set(open.flatMap(namesOf));
    return { open, accepted: all.filter(({ path }) => !names.has(path)) };
  }

  /** Where an undo must begin to take back this change, and nothing that was accepted before it. */
  private async firstUnacceptedTurn(chat: Chat, entry: Entry): Promise<string | null> {
    const { server } = this.around;
    const { entries: all } = await listThread(server, chat, true);
    const whole = all.find(({ path }) => path === entry.path);
    if (whole?.texts?.before === entry.texts?.before) return null;
    await chat.takeBack();
    const origin = entry.movedFrom ?? entry.path;
    for (const fromTurnId of chat.transcript.turnsWithActions.toReversed()) {
      const params = { threadId: chat.threadId, fromTurnId, paths: [entry.path], preview: true };
      const { files } = await server.request("treadle/thread/undo", params);
      const result = files?.find(({ path }) => path === origin);
      if (result && "after" in result && result.after === entry.texts?.before) return fromTurnId;
    }
    throw new Error(`${baseName(origin)} cannot be taken back without what you accepted in it.`);
  }

  private async undo(chat: Chat, entry: Entry, fromTurnId: string | null): Promise<void> {
    const { path } = entry;
    chat.requireIdle();
    await chat.takeBack();
    const params = { threadId: chat.threadId, fromTurnId, paths: [path] };
    requireRestored(path, await this.around.server.request("treadle/thread/undo", params));
    await warnIfStaged(chat, [entry]);
  }
}
