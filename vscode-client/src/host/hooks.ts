// Which hooks may run. Only a click on the hook as it was shown trusts it, and never in Restricted
// Mode. A refusal is remembered by this editor alone, and only until the hook changes.

import * as vscode from "vscode";

import type { HookQuestion } from "../shared/parallel";
import type * as wire from "../shared/wire";
import { baseName, revealHidden } from "../shared/words";
import type { Chats } from "./chats";
import { occasionOf } from "./hookRuns";
import type { Server } from "./server";

type Hook = wire.CommandHook | wire.McpToolHook;

const REFUSED = "refusedHooks";
const FILES = ["hooks.json", "config.toml"];

export class Hooks {
  private hooks: Hook[] = [];
  private checks = 0;
  /** The one that the user chose from the list, to be asked about first. */
  private chosen = "";

  constructor(
    private readonly server: Server,
    private readonly chats: Chats,
    private readonly memory: vscode.Memento,
    private readonly changed: () => void,
  ) {}

  get question(): HookQuestion | null {
    if (!vscode.workspace.isTrusted) return null;
    const waiting = this.hooks.filter(
      (hook) => isWaiting(hook) && !this.refused.includes(identity(hook.key, hook.currentHash)),
    );
    const hook = waiting.find(({ key }) => key === this.chosen) ?? waiting[0];
    if (!hook) return null;
    return {
      key: hook.key,
      hash: hook.currentHash,
      changed: hook.trustStatus === "modified",
      occasion: revealHidden(occasionOf(hook)),
      command: commandOf(hook),
      sourcePath: hook.sourcePath,
      others: waiting.length - 1,
    };
  }

  /** Hooks are looked at again whenever they may have changed. */
  register(): vscode.Disposable {
    const check = () => void this.check();
    const project = vscode.workspace.createFileSystemWatcher(`**/.codex/{${FILES.join(",")}}`);
    return vscode.Disposable.from(
      project,
      project.onDidCreate(check),
      project.onDidChange(check),
      project.onDidDelete(check),
      vscode.workspace.onDidSaveTextDocument(({ uri }) => {
        if (FILES.includes(baseName(uri.path))) check();
      }),
      vscode.window.onDidChangeWindowState(({ focused }) => focused && check()),
      this.server.onNotification(({ method, params }) => {
        if (method === "turn/started" && params.threadId === this.chats.current?.threadId) check();
      }),
    );
  }

  /** If the hooks cannot be listed, the next turn says why. */
  async check(): Promise<void> {
    const ticket = ++this.checks;
    const hooks = await this.list().catch(() => []);
    if (ticket !== this.checks) return;
    this.hooks = hooks;
    this.changed();
  }

  async answer(key: string, hash: string, trusted: boolean): Promise<void> {
    if (trusted) await this.record(key, { trusted_hash: hash });
    else await this.memory.update(REFUSED, [...this.refused, identity(key, hash)]);
    await this.check();
  }

  /** Lists them all. Choosing one turns it off or on, or asks about it in the chat. */
  async manage(): Promise<void> {
    const choices = (await this.list()).map((hook) => ({
      label: `Runs ${revealHidden(occasionOf(hook))}`,
      description: standingOf(hook),
      detail: commandOf(hook),
      hook,
    }));
    if (choices.length === 0) throw new Error("There are no hooks. They go in hooks.json.");
    const options = { title: "Hooks", matchOnDetail: true };
    const hook = (await vscode.window.showQuickPick(choices, options))?.hook;
    if (!hook || hook.isManaged) return;
    if (isWaiting(hook)) {
      requireTrustedWorkspace();
      const again = identity((this.chosen = hook.key), hook.currentHash);
      await this.memory.update(
        REFUSED,
        this.refused.filter((each) => each !== again),
      );
      await vscode.commands.executeCommand("treadle.focus");
    } else {
      await this.record(hook.key, { enabled: !hook.enabled });
    }
    await this.check();
  }

  private get refused(): string[] {
    return this.memory.get(REFUSED, []);
  }

  private async list(): Promise<Hook[]> {
    const cwd = this.chats.current?.settings.cwd;
    if (!cwd) return [];
    return (await this.server.request("hooks/list", { cwds: [cwd] })).data[0]?.hooks ?? [];
  }

  private async record(key: string, state: object): Promise<void> {
    requireTrustedWorkspace();
    const edit = { keyPath: "hooks.state", mergeStrategy: "upsert" } as const;
    await this.server.request("config/value/write", { ...edit, value: { [key]: state } });
  }
}

function requireTrustedWorkspace(): void {
  if (!vscode.workspace.isTrusted) throw new Error("Hooks cannot be changed in Restricted Mode.");
}

function identity(key: string, hash: string): string {
  return `${key} ${hash}`;
}

function isWaiting({ enabled, trustStatus }: Hook): boolean {
  return enabled && (trustStatus === "untrusted" || trustStatus === "modified");
}

function standingOf(hook: Hook): string {
  if (hook.isManaged) return "set by your administrator";
  if (isWaiting(hook)) return "not trusted · choose it to read and trust it";
  return hook.enabled ? "on · choose it to turn it off" : "off · choose it to turn it on";
}

function commandOf(hook: Hook): string {
  return revealHidden(
    "command" in hook ? hook.command : `${hook.tool} of the MCP server ${hook.server}`,
  );
}
