// What a window keeps across a reload: which threads were open, and their drafts.
// It is a file beside the extension host, since a draft can hold images, and VS Code's own state
// store crosses the network in a remote window.

import { createHash } from "node:crypto";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

import type { PlanStep } from "../shared/wire";
import type { Message } from "./attachments";

export interface ShelvedChat {
  /** Null for a thread without a turn, which the server does not store. */
  threadId: string | null;
  current: boolean;
  draft: Message;
  steps: PlanStep[];
}

export class Shelf {
  private readonly path: string;
  private writing = Promise.resolve();
  private written = "";

  constructor(folder: string, workspace: string) {
    this.path = join(folder, `${createHash("sha256").update(workspace).digest("hex")}.json`);
  }

  async read(): Promise<ShelvedChat[]> {
    try {
      return JSON.parse(await readFile(this.path, "utf8")) as ShelvedChat[];
    } catch {
      return [];
    }
  }

  write(chats: ShelvedChat[]): Promise<void> {
    const text = JSON.stringify(chats);
    const replace = async () => {
      if (text === this.written) return;
      const temporary = `${this.path}.${process.pid}`;
      await mkdir(dirname(this.path), { recursive: true });
      await writeFile(temporary, text, { mode: 0o600 });
      await rename(temporary, this.path);
      this.written = text;
    };
    return (this.writing = this.writing.then(replace, replace));
  }
}
