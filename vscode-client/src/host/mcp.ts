// MCP servers: the state of each, which of a thread's are at fault, and signing in to one.

import type * as wire from "../shared/wire";
import type { McpFault } from "../shared/state";
import type { Server } from "./server";
import { awaitSignIn } from "./signIn";

/** The last that the server said of each MCP server, by thread and name. */
export class McpServers {
  private readonly reports = new Map<string, wire.McpServerStatusUpdatedNotification>();
  /** Each new thread tries a server again, and would bring back the notice of its fault. */
  private readonly dismissed = new Set<string>();

  constructor(
    private readonly server: Server,
    changed: () => void,
  ) {
    server.onNotification(({ method, params }) => {
      if (method !== "mcpServer/startupStatus/updated") return;
      this.reports.set(`${params.threadId ?? ""}/${params.name}`, params);
      if (params.status === "ready") this.dismissed.delete(params.name);
      changed();
    });
    server.onEnded(() => {
      this.reports.clear();
      this.dismissed.clear();
    });
  }

  faults(threadId: string | undefined): McpFault[] {
    return [...this.reports.values()]
      .filter((report) => report.threadId === threadId && report.status === "failed")
      .filter(({ name }) => !this.dismissed.has(name))
      .map(({ name, error, failureReason }) => ({ name, error, needsSignIn: !!failureReason }));
  }

  dismiss(name: string): void {
    this.dismissed.add(name);
  }

  /** Starts the servers that are new, changed or failed. */
  async reload(): Promise<void> {
    this.dismissed.clear();
    await this.server.request("config/mcpServer/reload", {});
  }

  async signIn(threadId: string, name: string): Promise<void> {
    const begun = await this.server.request("mcpServer/oauth/login", { name, threadId });
    await awaitSignIn(this.server, { address: begun.authorizationUrl, loginId: begun.loginId });
  }

  /** One that is starting is not asked about, since the answer would wait for it. */
  async statuses(threadId: string, cwd: string): Promise<McpStatus[]> {
    const { request } = this.server;
    const { config } = await request("config/read", { cwd });
    const ask = async (name: string): Promise<McpStatus[]> => {
      if (this.reports.get(`${threadId}/${name}`)?.status === "starting") return [{ name }];
      const query = { threadId, serverName: name, detail: "toolsAndAuthOnly" } as const;
      return (await request("mcpServerStatus/list", query)).data;
    };
    const names = Object.keys(config["mcp_servers"] ?? {}).sort();
    return (await Promise.all(names.map(ask))).flat();
  }
}

export type McpStatus = Partial<wire.McpServerStatus> & { name: string };
