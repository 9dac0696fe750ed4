// The list of the current thread's MCP servers, each with its state and its tools or its fault.

import { count } from "../shared/words";
import type { App } from "./app";
import { deed, type Entry, literal, showListing } from "./inputs";
import type { McpStatus } from "./mcp";

const STATES = {
  starting: { icon: "loading~spin", words: "Starting" },
  connected: { icon: "pass", words: "Connected" },
  authenticationRequired: { icon: "key", words: "Needs a sign-in" },
  failed: { icon: "error", words: "Failed" },
  disabled: { icon: "circle-slash", words: "Disabled" },
};

export async function showMcpServers(app: App): Promise<void> {
  const { chat, mcp } = app;
  await chat.takeBack();
  await showListing(app, {
    title: "MCP servers",
    empty: "There are none. Add one under [mcp_servers] in config.toml.",
    buttons: [deed("refresh", "Read the config again", () => mcp.reload())],
    follows: ["mcpServer/startupStatus/updated"],
    load: async () => {
      const statuses = await mcp.statuses(chat.threadId, chat.settings.cwd);
      return statuses.map((status) => entry(app, chat.threadId, status));
    },
  });
}

function entry({ mcp }: App, threadId: string, status: McpStatus): Entry {
  const { name, authStatus, toolsError } = status;
  const state = status.runtimeStatus ?? "starting";
  const tools = Object.keys(status.tools ?? {});
  const facts = [
    STATES[state].words,
    authStatus === "oAuth" && "signed in",
    state === "connected" && count(tools.length, "tool"),
  ];
  const signIn =
    authStatus === "oAuth" ? "Sign in again" : authStatus === "notLoggedIn" && "Sign in";
  return {
    label: `$(${STATES[state].icon}) ${literal(name)}`,
    description: facts.filter(Boolean).join(", "),
    detail: literal(state === "failed" ? (toolsError ?? "") : tools.join(", ")),
    buttons: [
      ...(signIn ? [deed("sign-in", signIn, () => mcp.signIn(threadId, name), true)] : []),
      ...(state === "failed" ? [deed("refresh", "Try again", () => mcp.reload())] : []),
    ],
  };
}
