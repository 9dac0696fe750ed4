// What is in a thread's message box. The page has the newest of what is typed, so the host never
// replaces its text. It only puts text back in front, which both sides can do while keys cross.

import { randomUUID } from "node:crypto";

import type { DraftText } from "../shared/state";
import type { UserInput } from "../shared/wire";
import { paragraphs } from "../shared/words";
import { joined, type Message } from "./attachments";

export class Draft {
  /** What the page calls it. It stays the same when the draft moves to another thread. */
  readonly key = randomUUID();
  /** The texts that were put back, oldest first. */
  readonly returned: string[] = [];
  message: Message = { text: "", attachments: [] };

  constructor(private readonly changed: () => void) {}

  get isEmpty(): boolean {
    return this.message.text.trim() === "" && this.message.attachments.length === 0;
  }

  typed({ text, returns }: DraftText): void {
    const unseen = this.returned.slice(returns).reverse();
    this.set({ ...this.message, text: paragraphs([...unseen, text]) });
  }

  putBack({ text, attachments = [] }: { text: string; attachments?: UserInput[] }): void {
    if (text) this.returned.push(text);
    this.set(joined([{ text, attachments }, this.message]));
  }

  attach(input: UserInput): void {
    this.set(joined([this.message, { text: "", attachments: [input] }]));
  }

  detach(index: number): void {
    this.set({ ...this.message, attachments: this.message.attachments.toSpliced(index, 1) });
  }

  takeAttachments(): UserInput[] {
    const { text, attachments } = this.message;
    this.set({ text, attachments: [] });
    return attachments;
  }

  private set(message: Message): void {
    this.message = message;
    this.changed();
  }
}
