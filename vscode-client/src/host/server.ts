// The window's one server process: starting it, and knowing whether it can take work.

import { homedir } from "node:os";
import * as vscode from "vscode";

import type { Phase } from "../shared/state";
import { messageOf } from "../shared/words";
import { Connection, type Notification, type Responders } from "./connection";
import { findExecutable } from "./executable";
import { workspaceRoots } from "./workspace";

/** The server's refusal of a thread in which another server runs a turn or a command. */
export class BusyElsewhere extends Error {
  constructor() {
    super(
      "A turn or command of this thread is running in another window or terminal. " +
        "Let it end or stop it there, or fork the thread.",
    );
  }
}

export class Server {
  phase: Phase = { name: "starting" };
  needsModel = false;
  readonly warnings = new Set<string>();
  readonly responders: Responders = {};
  private readonly notifications = new vscode.EventEmitter<Notification>();
  private readonly endings = new vscode.EventEmitter<boolean>();
  private connection: Connection | null = null;

  readonly onNotification = this.notifications.event;
  /** With true for a crash. */
  readonly onEnded = this.endings.event;

  constructor(
    private readonly version: string,
    private readonly log: vscode.LogOutputChannel,
    private readonly changed: () => void,
  ) {}

  readonly request: Connection["request"] = async (method, params) => {
    if (!this.connection) throw new Error("The Treadle server is not running.");
    try {
      return await this.connection.request(method, params);
    } catch (error) {
      throw messageOf(error).endsWith("already has an active writer") ? new BusyElsewhere() : error;
    }
  };

  /** `prepare` runs before the phase becomes "ready". */
  async start(prepare: () => Promise<void>): Promise<void> {
    this.enter({ name: "starting" });
    await this.stop();
    this.warnings.clear();
    if (workspaceRoots().length === 0) return this.enter({ name: "noFolder" });
    let executable: string;
    try {
      executable = await findExecutable({
        configured: userSetting("path", ""),
        path: process.env["PATH"] ?? "",
        home: homedir(),
        workspaceFolders: workspaceRoots(),
      });
    } catch (error) {
      return this.enter({ name: "missing", reason: messageOf(error) });
    }
    try {
      await this.connect(executable);
      await this.checkAccount();
      await prepare();
      this.enter({ name: "ready" });
    } catch (error) {
      // A process that died has already given the better reason.
      if (this.phase.name === "starting") this.enter({ name: "failed", reason: messageOf(error) });
    }
  }

  async stop(): Promise<void> {
    const connection = this.connection;
    if (!connection) return;
    this.connection = null;
    this.enter({ name: "starting" });
    this.endings.fire(false);
    await connection.close();
  }

  async checkAccount(): Promise<void> {
    const { account, requiresOpenaiAuth } = await this.request("account/read", {});
    this.needsModel = requiresOpenaiAuth && !account;
    this.changed();
  }

  private async connect(executable: string): Promise<void> {
    this.log.info(`Starting ${executable}`);
    const args = ["app-server", ...userSetting<string[]>("arguments", [])];
    const connection = new Connection(executable, args, {
      responders: this.responders,
      notified: (notification) => this.notified(notification),
      log: (line) => this.log.info(line),
      lost: (reason) => {
        this.log.error(`The server stopped. ${reason}`);
        this.connection = null;
        this.enter({ name: this.phase.name === "ready" ? "crashed" : "failed", reason });
        this.endings.fire(true);
      },
    });
    this.connection = connection;
    const { treadle } = await connection.request("initialize", {
      clientInfo: { name: "treadle_vscode", title: "Treadle for VS Code", version: this.version },
      capabilities: {
        experimentalApi: true,
        optOutNotificationMethods: ["turn/diff/updated"],
        treadle: {
          agents: true,
          asides: true,
          buffers: true,
          cost: true,
          goals: true,
          grants: true,
          hooks: true,
          providers: true,
          review: true,
          saves: true,
          undo: true,
          worktrees: true,
        },
      },
    });
    if (!treadle) throw new Error(`${executable} is not a Treadle server.`);
    connection.notify("initialized");
  }

  private notified(notification: Notification): void {
    const { method, params } = notification;
    if (method === "configWarning") {
      this.warn([params.summary, params.details].filter(Boolean).join("\n"));
    } else if (method === "warning" && !params.threadId) {
      this.warn(params.message);
    }
    this.notifications.fire(notification);
  }

  warn(text: string): void {
    this.warnings.add(text);
    this.changed();
  }

  private enter(phase: Phase): void {
    this.phase = phase;
    this.changed();
  }
}

/** The manifest scopes these to the machine. Reading only the user's value holds even if it did not. */
function userSetting<T>(name: string, fallback: T): T {
  return vscode.workspace.getConfiguration("treadle").inspect<T>(name)?.globalValue ?? fallback;
}
