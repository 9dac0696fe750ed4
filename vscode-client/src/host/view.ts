// The chat view's host side: its page, and keeping it in step with the state.
// However fast the model streams, the view gets one batch of changes per interval.

import { randomBytes } from "node:crypto";
import * as vscode from "vscode";

import type { UserInput } from "../shared/wire";
import type { Action, DecisionKey, ExistingPaths, Update, ViewState } from "../shared/state";
import { chipOf } from "./attachments";
import type { Chat } from "./chat";
import type { Draft } from "./draft";
import type { SubAgents } from "./subAgents";
import type { Transcript } from "./transcript";

const BATCH_MS = 40;

export interface ViewSource {
  state(): ViewState;
  chat(): Chat | null;
  subAgents: SubAgents;
  act(action: Action): void;
}

/** What the page already has. */
interface Drawn {
  state?: string;
  transcript?: Transcript;
  draft?: Draft;
  returns?: number;
  attachments?: UserInput[];
}

export class ChatView implements vscode.WebviewViewProvider {
  private view: vscode.WebviewView | null = null;
  /** Null until the page has loaded. */
  private drawn: Drawn | null = null;
  private timer: NodeJS.Timeout | null = null;
  private wantsFocus = false;
  private hasFocus = false;

  constructor(
    private readonly extensionUri: vscode.Uri,
    private readonly source: ViewSource,
  ) {}

  get visible(): boolean {
    return this.view?.visible ?? false;
  }

  register(): vscode.Disposable {
    // Keeping the page keeps its scroll position, open folds and half-filled forms.
    const options = { webviewOptions: { retainContextWhenHidden: true } };
    return vscode.window.registerWebviewViewProvider("treadle.chat", this, options);
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const assets = vscode.Uri.joinPath(this.extensionUri, "dist");
    this.view = view;
    this.drawn = null;
    view.webview.options = { enableScripts: true, enableForms: true, localResourceRoots: [assets] };
    view.webview.html = page(view.webview, assets);
    view.webview.onDidReceiveMessage((action: Action) => {
      if (action.type === "ready") this.drawn = {};
      if (action.type === "focused") this.hasFocus = action.focused;
      this.source.act(action);
      this.refresh();
    });
    view.onDidChangeVisibility(() => this.refresh());
    view.onDidDispose(() => {
      if (this.view === view) this.view = this.drawn = null;
    });
  }

  refresh(): void {
    this.timer ??= setTimeout(() => {
      this.timer = null;
      this.draw();
    }, BATCH_MS);
  }

  async focus(): Promise<void> {
    // The command takes the focus off the page for a moment, in which keys would be lost.
    if (!this.hasFocus || !this.visible) await vscode.commands.executeCommand("treadle.chat.focus");
    this.wantsFocus = true;
    this.refresh();
  }

  post(update: Update | DecisionKey | ExistingPaths): void {
    void this.view?.webview.postMessage(update);
  }

  private draw(): void {
    const { view, drawn } = this;
    const chat = this.source.chat();
    if (chat && this.visible) chat.unread = false;
    const state = this.source.state();
    if (view) view.badge = badge(state);
    if (!view?.visible || !drawn) return;
    if (chat) this.drawChat(chat, drawn);
    const json = JSON.stringify(state);
    if (json !== drawn.state) this.post({ type: "state", state });
    drawn.state = json;
    if (this.wantsFocus && chat) {
      this.post({ type: "focus" });
      this.wantsFocus = false;
    }
  }

  private drawChat({ transcript, draft }: Chat, drawn: Drawn): void {
    const reset = transcript !== drawn.transcript;
    const rows = transcript.take(reset);
    if (reset || rows.length) this.post({ type: "rows", reset, rows });
    drawn.transcript = transcript;
    if (reset) this.source.subAgents.forget();
    const works = this.source.subAgents.take();
    if (Object.keys(works).length) this.post({ type: "agents", works });
    this.drawDraft(draft, drawn);
  }

  private drawDraft(draft: Draft, drawn: Drawn): void {
    const { key, returned, message } = draft;
    const returns = returned.length;
    if (draft !== drawn.draft) {
      this.post({ type: "draft", draft: { key, text: message.text, returns } });
    } else {
      for (const text of returned.slice(drawn.returns)) this.post({ type: "returned", text });
    }
    const { attachments } = message;
    if (attachments !== drawn.attachments)
      this.post({ type: "chips", chips: attachments.map(chipOf) });
    Object.assign(drawn, { draft, returns, attachments });
  }
}

function badge({ tabs }: ViewState): vscode.ViewBadge {
  const value = tabs.filter(({ status }) => status === "waiting" || status === "unread").length;
  return { value, tooltip: value ? "Waiting for you" : "" };
}

function page(webview: vscode.Webview, assets: vscode.Uri): string {
  const nonce = randomBytes(16).toString("base64");
  const asset = (name: string) =>
    webview.asWebviewUri(vscode.Uri.joinPath(assets, name)).toString();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    "img-src data:",
    "form-action 'none'",
    "base-uri 'none'",
  ].join("; ");
  return `<!DOCTYPE html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <link rel="stylesheet" href="${asset("view.css")}">
    <title>Treadle</title>
  </head>
  <body><script nonce="${nonce}" src="${asset("view.js")}"></script></body>
</html>`;
}
