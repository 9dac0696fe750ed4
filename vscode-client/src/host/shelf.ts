// What a window keeps across a reload: which threads were open, and their drafts.
// It is a file beside the extension host, since a draft can hold images, and VS Code's own state
// store crosses the network in a remote window. Windows on one workspace share the file, so each
// writes only what it has changed.

import { createHash } from "node:crypto";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";

import type { PlanStep } from "../shared/wire";
import type { Message } from "./attachments";

export interface Unsent extends Message {
  /** The messages in front of it. A server may yet store them as it ends, under these ids. */
  outbox?: { id: string; message: Message }[];
}

export interface ShelvedChat {
  /** Tells apart the threads that are not stored. Older files lack it. */
  id?: string;
  /** Null for a thread without a turn, which the server does not store. */
  threadId: string | null;
  current: boolean;
  draft: Unsent;
  steps: PlanStep[];
  /** Matters only for a thread that the server does not store. Older files lack it. */
  planning?: boolean;
  /** The same goes for this. */
  worktree?: boolean;
  /** Whether something has happened in it, or will end with the reload, that the user has not seen. */
  unread?: boolean;
}

export class Shelf {
  private readonly path: string;
  private writing = Promise.resolve();
  /** This window's chats, as it last read or wrote them. */
  private known: ShelvedChat[] = [];

  constructor(folder: string, workspace: string) {
    this.path = join(folder, `${createHash("sha256").update(workspace).digest("hex")}.json`);
  }

  async read(): Promise<ShelvedChat[]> {
    return (this.known = await this.stored());
  }

  write(chats: ShelvedChat[]): Promise<void> {
    const replace = async () => {
      if (isDeepStrictEqual(chats, this.known)) return;
      const text = JSON.stringify(merged(await this.stored(), this.known, chats));
      const temporary = `${this.path}.${process.pid}`;
      await mkdir(dirname(this.path), { recursive: true });
      await writeFile(temporary, text, { mode: 0o600 });
      await rename(temporary, this.path);
      this.known = chats;
    };
    return (this.writing = this.writing.then(replace, replace));
  }

  private async stored(): Promise<ShelvedChat[]> {
    try {
      return JSON.parse(await readFile(this.path, "utf8")) as ShelvedChat[];
    } catch {
      return [];
    }
  }
}

/** `stored`, with the changes that turned `known` into `mine`. */
function merged(stored: ShelvedChat[], known: ShelvedChat[], mine: ShelvedChat[]): ShelvedChat[] {
  const hasKnownDraft = (chat: ShelvedChat) =>
    isDeepStrictEqual(chat.draft, find(known, chat)?.draft ?? { text: "", attachments: [] });
  const closedHere = (chat: ShelvedChat) => find(known, chat) && hasKnownDraft(chat);
  const theirs = stored
    .filter((chat) => !find(mine, chat) && !closedHere(chat))
    .map((chat) => ({ ...chat, current: false }));
  const ours = mine.map((chat) =>
    hasKnownDraft(chat) ? { ...chat, draft: find(stored, chat)?.draft ?? chat.draft } : chat,
  );
  return [...theirs, ...ours];
}

function find(chats: ShelvedChat[], wanted: ShelvedChat): ShelvedChat | undefined {
  return chats.find((chat) => (chat.threadId ?? chat.id) === (wanted.threadId ?? wanted.id));
}
