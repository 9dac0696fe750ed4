// The server's own trust in a project, which holds for every client (docs/configuration.md#trust).
// Only a click grants it, and never in Restricted Mode. A refusal is remembered by this editor alone.

import * as vscode from "vscode";

import type { PendingContent } from "../shared/wire";
import type { ViewState } from "../shared/state";
import { baseName, withoutLinks } from "../shared/words";
import type { Documents } from "./review/documents";
import type { Server } from "./server";

export class Trust {
  private open: { folder: string; content?: PendingContent } | null = null;

  constructor(
    private readonly server: Server,
    private readonly memory: vscode.Memento,
    private readonly documents: Documents,
    private readonly changed: () => void,
  ) {}

  get question(): ViewState["askTrust"] {
    if (!this.open) return null;
    return { folder: this.open.folder, about: this.open.content ? "content" : "project" };
  }

  async check(cwd: string): Promise<void> {
    const status = (await this.server.request("config/read", { cwd })).treadle;
    this.open = null;
    if (status && vscode.workspace.isTrusted) {
      const content = status.pending.find(({ digest }) => !this.refused.includes(digest));
      if (status.trust === null && !this.refused.includes(status.root)) {
        this.open = { folder: status.root };
      } else if (status.trust === "trusted" && content) {
        this.open = { folder: content.folder, content };
      }
    }
    this.changed();
  }

  async answer(trusted: boolean, cwd: string): Promise<void> {
    if (!this.open) return;
    const { folder, content } = this.open;
    if (!trusted) {
      await this.memory.update("refused", [...this.refused, content?.digest ?? folder]);
    } else if (!content) {
      await this.record(folder, { trust_level: "trusted" });
    } else if (await this.confirm(content)) {
      await this.record(folder, { accepted_content: content.digest });
    }
    await this.check(cwd);
  }

  private get refused(): string[] {
    return this.memory.get("refused", []);
  }

  /** Shows the very text that the digest stands for, not the files, which may have changed since. */
  private async confirm({ folder, files }: PendingContent): Promise<boolean> {
    const text = files.map((file) => `# ${file.path}\n\n${file.text}`).join("\n\n");
    await vscode.window.showTextDocument(
      this.documents.createForOneLook("/Project settings", text),
    );
    const question = `Use these settings of ${baseName(folder)}? They can start programs and allow commands.`;
    return !!(await vscode.window.showWarningMessage(withoutLinks(question), "Use Them"));
  }

  private async record(folder: string, fields: Record<string, string>): Promise<void> {
    const edit = { keyPath: "projects", mergeStrategy: "upsert" } as const;
    await this.server.request("config/value/write", { ...edit, value: { [folder]: fields } });
  }
}
