// This workspace's worktrees: that of the thread on show, kept up to date, and the list of them all.

import * as vscode from "vscode";

import type { WorktreeDeed, WorktreeState } from "../../shared/parallel";
import type * as wire from "../../shared/wire";
import { count, shortPath, withoutLinks } from "../../shared/words";
import { titleOf } from "../chat";
import type { Chats } from "../chats";
import type { Documents } from "../review/documents";
import type { Server } from "../server";
import { watchFiles, workspaceRoots } from "../workspace";
import { Worktree } from "./worktree";

const SETTLE_MS = 400;

export class Worktrees {
  /** How many hold work that is neither applied nor kept. */
  holdingWork = 0;
  /** By thread. They keep their outcome while the user looks at another thread. */
  private readonly known = new Map<string, Worktree>();
  /** Those that the user chose to leave. The server's warning that one stays would be no news. */
  private readonly leftOnPurpose = new Set<string>();
  private watching: vscode.Disposable | undefined;
  private settling: NodeJS.Timeout | undefined;

  constructor(
    private readonly server: Server,
    private readonly chats: Chats,
    private readonly memory: vscode.Memento,
    private readonly documents: Documents,
    private readonly changed: () => void,
  ) {
    server.onNotification(({ method, params }) => {
      if (method === "warning") {
        const isNoNews = [...this.leftOnPurpose].some((path) => params.message.includes(path));
        if (isNoNews) server.warnings.delete(params.message);
      }
      if (method === "turn/started") this.known.get(params.threadId)?.forgetOutcome();
      if (method !== "turn/completed" || params.threadId !== this.current?.threadId) return;
      this.follow(); // A turn makes the folder again after a discard.
    });
  }

  get current(): Worktree | null {
    const chat = this.chats.current;
    return chat?.worktree ? this.of(chat.threadId, chat.worktree) : null;
  }

  get state(): WorktreeState | null {
    return this.current?.state ?? null;
  }

  /** Looks at the current thread's worktree, now and whenever it may have changed between turns. */
  follow(): void {
    this.dispose();
    const worktree = this.current;
    if (!worktree) {
      // The count is only a hint on a new thread's page.
      if (this.chats.current?.unused) this.list().catch(() => undefined);
      return;
    }
    const changed = () => {
      clearTimeout(this.settling);
      if (this.chats.current?.busy || this.server.phase.name !== "ready") return;
      this.settling = setTimeout(() => void worktree.look(), SETTLE_MS);
    };
    const all = new vscode.RelativePattern(vscode.Uri.file(worktree.place.path), "**");
    this.watching = vscode.Disposable.from(
      watchFiles(all, changed),
      // Another window or a terminal may apply it, take that back, or keep it.
      watchFiles("**/*", (path) => worktree.concerns(path) && changed()),
      vscode.window.onDidChangeWindowState(({ focused }) => focused && changed()),
    );
    void worktree.look();
  }

  dispose(): void {
    clearTimeout(this.settling);
    this.watching?.dispose();
  }

  /** Work that the archive would put out of sight is first put to the user. */
  async archive(threadId: string): Promise<void> {
    this.chats.open.get(threadId)?.requireIdle();
    const [summary] = (await this.server.request("treadle/worktree/list", { threadId })).data;
    if (summary?.holdsWork && summary.sharedWith.length === 0) {
      const worktree = this.of(threadId, summary);
      const choice = await vscode.window.showWarningMessage(
        "This thread's worktree holds work. What shall become of it?",
        { modal: true, detail: worktree.losses(summary) },
        "Leave It for Later",
        "Keep as a Branch…",
        "Discard…",
      );
      if (!choice) return;
      if (choice === "Leave It for Later") this.leftOnPurpose.add(summary.path);
      else {
        await worktree.do(choice === "Discard…" ? "discard" : "keep");
        // The user thought better of it, or the branch lacks something, and the panel says so.
        if (worktree.state.summary?.holdsWork) return;
      }
    }
    await this.chats.archive(threadId);
  }

  /** A worktree whose thread can be opened is dealt with there. */
  async manage(): Promise<void> {
    const all = await this.list();
    if (all.length === 0) throw new Error("This workspace has no worktrees.");
    const chosen = await vscode.window.showQuickPick(
      all.map((each) => ({
        label: titleOf({ name: each.title, preview: "A thread that is gone" }),
        description: [holdings(each), each.archived && "archived"].filter(Boolean).join(" · "),
        detail: each.path,
        summary: each,
      })),
      { title: "Worktrees" },
    );
    if (!chosen) return;
    const { summary } = chosen;
    const { threadId } = summary;
    if (summary.leftover || !summary.title) return this.manageLeftover(summary);
    if (summary.archived) await this.server.request("thread/unarchive", { threadId });
    await this.chats.resume(threadId);
    await vscode.commands.executeCommand("treadle.focus");
  }

  private async manageLeftover(summary: wire.WorktreeSummary): Promise<void> {
    const worktree = this.of(summary.threadId, summary);
    await worktree.refresh();
    const choice = (label: string, deed: WorktreeDeed, path?: string) => ({ label, deed, path });
    const files = worktree.state.files.flatMap(({ path, left }) => {
      const name = shortPath(path, [summary.checkout]);
      const forced = {
        conflict: choice(`Replace your ${name} with the worktree's`, "overwrite", path),
        skipped: choice(`Apply ${name}, which was left out`, "apply", path),
        ignored: choice(`Apply ${name}, which git ignores`, "apply", path),
      };
      return [choice(`Review ${name}`, "review", path), ...(left ? [forced[left]] : [])];
    });
    const choices = [
      choice("Apply", "apply"),
      ...(summary.undoable.length ? [choice("Undo the last apply", "undo")] : []),
      choice("Keep as a branch…", "keep"),
      choice("Discard…", "discard"),
      ...files,
    ];
    const chosen = await vscode.window.showQuickPick(choices, { title: "A leftover worktree" });
    if (!chosen) return;
    worktree.forgetOutcome();
    await worktree.do(chosen.deed, chosen.path);
    const { outcome } = worktree.state;
    if (outcome) void vscode.window.showInformationMessage(withoutLinks(outcome));
    await this.list();
  }

  private async list(): Promise<wire.WorktreeSummary[]> {
    const lists = workspaceRoots().map((cwd) =>
      this.server.request("treadle/worktree/list", { cwd }),
    );
    const found = (await Promise.all(lists)).flatMap(({ data }) => data);
    const all = [...new Map(found.map((each) => [each.path, each])).values()];
    this.holdingWork = all.filter((each) => each.holdsWork).length;
    this.changed();
    return all;
  }

  private of(threadId: string, place: wire.WorktreePlace): Worktree {
    const { server, memory, documents, changed } = this;
    const worktree =
      this.known.get(threadId) ??
      new Worktree(threadId, place, server.request, memory, documents, changed);
    this.known.set(threadId, worktree);
    return worktree;
  }
}

function holdings({ changed, ignored, commits, branch, holdsWork, error }: wire.WorktreeSummary) {
  if (error) return error;
  if (!holdsWork) return branch ? `kept as ${branch}` : "nothing to apply";
  const files = changed.length + ignored.length;
  return files ? `${count(files, "file")} not applied` : `${count(commits, "commit")} on no branch`;
}
