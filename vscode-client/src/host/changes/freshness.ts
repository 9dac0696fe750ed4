// Keeps the current thread's lists of changes true. They are fetched again when a turn ends, a file
// in them changes, or the user comes back from another thread or window.

import * as vscode from "vscode";

import { isInside, messageOf } from "../../shared/words";
import type { Chat } from "../chat";
import type { Transcript } from "../transcript";
import { watchFiles } from "../workspace";
import { namesOf } from "./entries";
import type { ThreadChanges } from "./thread";
import type { Changes } from "./turns";

const SETTLE_MS = 300;

export class Freshness {
  /** The current chat, unless a turn runs in it. */
  private chat: Chat | null = null;
  private transcript: Transcript | null = null;
  /** The files that have changed since the lists were fetched. */
  private readonly touched = new Set<string>();
  private timer: NodeJS.Timeout | undefined;
  private fetching = Promise.resolve();

  constructor(
    private readonly turns: Changes,
    private readonly thread: ThreadChanges,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  register(): vscode.Disposable {
    return vscode.Disposable.from(
      watchFiles("**/*", (path) => this.touch(path)),
      vscode.window.onDidChangeWindowState(({ focused }) => {
        if (focused && this.chat) void this.relist(this.chat, []);
      }),
    );
  }

  /** Call it after any change of state, with null while there is no server. */
  follow(current: Chat | null): void {
    const chat = current?.busy ? null : current;
    if (chat === this.chat && (!chat || chat.transcript === this.transcript)) return;
    this.chat = chat;
    if (!chat) return;
    const isSame = chat.transcript === this.transcript;
    this.transcript = chat.transcript;
    void this.relist(chat, isSame ? [] : null);
  }

  /** Fetches the thread's list, and the turns' that name one of `paths`, or with null all. */
  relist(chat: Chat, paths: string[] | null): Promise<void> {
    const stale = paths && new Set([...paths, ...this.touched]);
    this.touched.clear();
    clearTimeout(this.timer);
    // One at a time, so that an older answer never replaces a newer.
    return (this.fetching = this.fetching
      .then(() => this.turns.refresh(chat, stale))
      .then(() => this.thread.refresh(chat))
      .catch((error: unknown) =>
        this.log.warn(`Changes could not be listed: ${messageOf(error)}`),
      ));
  }

  private touch(path: string): void {
    const { chat, transcript } = this;
    const turnFiles = transcript?.turnsWithActions.flatMap(
      (turnId) => transcript.changesOf(turnId)?.files ?? [],
    );
    const files = [...this.thread.filesOf(chat), ...(turnFiles ?? [])];
    // Of a folder that is removed or renamed, VS Code reports only the folder.
    const names = files.flatMap(namesOf).filter((name) => isInside(name, path));
    for (const name of names) this.touched.add(name);
    if (names.length === 0) return;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.chat && void this.relist(this.chat, []), SETTLE_MS);
  }
}
