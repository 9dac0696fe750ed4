// What a turn did to the files: listing it, reviewing it hunk by hunk, undoing and redoing it.
// Every state in a list is the server's, which takes it from the files.

import type * as wire from "../../shared/wire";
import type { ChangedFile, TurnChanges } from "../../shared/state";
import { baseName } from "../../shared/words";
import type { Buffers } from "../buffers";
import type { Chat } from "../chat";
import type { Reviews } from "../review/reviews";
import type { Server } from "../server";
import { entriesOf, type Entry, namesOf, summarise } from "./entries";
import { warnIfStaged } from "./gitIndex";
import { acceptHunks, acceptWhole, listThread } from "./outstanding";
import { reviewOnDisk, type Subject } from "./reviewing";

/** What the lists of changes work with. */
export interface Surroundings {
  server: Server;
  reviews: Reviews;
  buffers: Buffers;
  changed: () => void;
  /** Has every list that names one of these files fetched again. */
  relist: (chat: Chat, paths: string[]) => Promise<void>;
}

export class Changes {
  constructor(private readonly around: Surroundings) {}

  async list(chat: Chat, turnId: string): Promise<ChangedFile[]> {
    return (chat.transcript.changesOf(turnId) ?? (await this.listAfresh(chat, turnId))).files;
  }

  /** Fetches again the lists that have been loaded and name one of `paths`, or with null all. */
  async refresh(chat: Chat, paths: Set<string> | null): Promise<void> {
    for (const turnId of chat.transcript.turnsWithActions.toReversed()) {
      const names = chat.transcript.changesOf(turnId)?.files.flatMap(namesOf) ?? [];
      if (names.some((name) => paths?.has(name) ?? true)) await this.listAfresh(chat, turnId);
    }
  }

  /** The newest turn with changes in force; or, to redo, the oldest of the undone ones after it. */
  async latest(chat: Chat, undone: boolean): Promise<string | undefined> {
    let redoable: string | undefined;
    for (const turnId of chat.transcript.turnsWithActions.toReversed()) {
      const { files } = await this.listAfresh(chat, turnId);
      if (files.some((file) => file.undone)) redoable = turnId;
      if (files.some((file) => !file.undone && !file.doubtful)) return undone ? redoable : turnId;
    }
    return undone ? redoable : undefined;
  }

  /** Returns whether every chosen file was restored. The others say why not, in the turn's list. */
  async restore(chat: Chat, direction: "undo" | "redo", turnId: string, path?: string) {
    chat.requireIdle();
    await chat.takeBack();
    const isChosen = (file: ChangedFile) => (path ?? file.path) === file.path;
    const names = (await this.list(chat, turnId)).filter(isChosen).flatMap(namesOf);
    await this.around.reviews.endReviewsOf(names);
    const params = { threadId: chat.threadId, turnId, paths: path ? [path] : null };
    const result = await this.around.server.request(`treadle/turn/${direction}`, params);
    await this.around.relist(chat, names);
    const listed = chat.transcript.changesOf(turnId) ?? (await this.listAfresh(chat, turnId));
    const files = listed.files.map((file) =>
      isChosen(file) ? { ...file, problem: problemOf(file, direction, result) } : file,
    );
    chat.transcript.setChanges(turnId, { ...listed, files });
    this.around.changed();
    if (direction === "undo") {
      const entries = entriesOf(await this.fetch(chat, turnId));
      await warnIfStaged(
        chat,
        entries.filter((entry) => result.restored.includes(entry.path)),
      );
    }
    return files.every((file) => !isChosen(file) || !file.problem);
  }

  /** Opens one file's changes, or all files' one after the other. */
  async review(chat: Chat, turnId: string, path?: string): Promise<void> {
    const { server } = this.around;
    const entries = entriesOf(await this.fetch(chat, turnId));
    const thread = await listThread(server, chat);
    const unaccepted = new Map(thread.entries.flatMap((x) => namesOf(x).map((name) => [name, x])));
    const subject: Subject = {
      entries,
      unaccepted: (entry) =>
        thread.uncovered.includes(entry.path) ? entry : unaccepted.get(entry.path),
      acceptHunks: (entry, base, chosen) =>
        acceptHunks(server, chat, entry.path, { base, chosen, exactly: true }),
      decideWhole: async (entry, verdict) => {
        if (verdict === "reject") return this.undoFile(chat, turnId, entry);
        // Accepting the path would also accept what other turns have done to it.
        const isAll = unaccepted.get(entry.path)?.texts?.after === entry.texts?.after;
        if (isAll) await acceptWhole(server, chat, namesOf(entry));
      },
      decided: (entry, verdict) => noteDecision(this.around, chat, namesOf(entry), verdict),
    };
    await reviewOnDisk(subject, path, this.around);
  }

  private async undoFile(chat: Chat, turnId: string, entry: Entry): Promise<void> {
    const { path } = entry;
    await chat.takeBack();
    const params = { threadId: chat.threadId, turnId, paths: [path] };
    requireRestored(path, await this.around.server.request("treadle/turn/undo", params));
    await warnIfStaged(chat, [entry]);
  }

  private async listAfresh(chat: Chat, turnId: string): Promise<TurnChanges> {
    const listed = await this.fetch(chat, turnId);
    const earlier = new Map(chat.transcript.changesOf(turnId)?.files.map((x) => [x.path, x]));
    const files = entriesOf(listed).map((entry) => {
      const was = earlier.get(entry.path);
      return { ...summarise(entry), problem: was?.undone === entry.undone ? was.problem : null };
    });
    const changes = { files, uncovered: listed.skipped ?? [] };
    chat.transcript.setChanges(turnId, changes);
    this.around.changed();
    return changes;
  }

  private fetch({ threadId }: Chat, turnId: string): Promise<wire.TurnChangesResponse> {
    return this.around.server.request("treadle/turn/changes", { threadId, turnId });
  }
}

export function noteDecision(
  { relist }: Surroundings,
  chat: Chat,
  names: string[],
  verdict: "accept" | "reject",
): void {
  if (verdict === "reject") {
    chat.remarks.add(`The user rejected some or all of your changes to ${names.at(-1) ?? ""}.`);
  }
  void relist(chat, names);
}

export function requireRestored(path: string, result: wire.TurnUndoResponse): void {
  const why = whyLeft([...result.conflicts, ...result.skipped], result);
  if (why) throw new Error(`${baseName(path)} is left as it is: ${why}.`);
}

function whyLeft(names: string[], { conflicts, skipped }: wire.TurnUndoResponse): string | null {
  if (names.some((name) => conflicts.includes(name))) return "later edits touch the same lines";
  if (!names.some((name) => skipped.includes(name))) return null;
  return "it is no longer recorded, cannot be written, or may be the only copy of something";
}

function problemOf(file: ChangedFile, direction: "undo" | "redo", result: wire.TurnUndoResponse) {
  // Its mark already says why it stays.
  if (result.doubtful?.includes(file.path)) return null;
  const isStuck = direction === "redo" && file.undone;
  const why =
    whyLeft(namesOf(file), result) ??
    (isStuck ? "it was changed back by other means than Undo" : null);
  return why && `Left as it is: ${why}.`;
}
