// The list of what the user has allowed: this thread's grants, and the saved rules that hold in it.

import type { ListedGrant } from "../shared/wire";
import { shortPath } from "../shared/words";
import type { App } from "./app";
import { deed, type Entry, heading, literal, showListing } from "./inputs";
import { openPlace } from "./places";
import { workspaceRoots } from "./workspace";

const SCOPES: Record<ListedGrant["scope"], string> = {
  thread: "This thread",
  project: "This project",
  everywhere: "Everywhere",
};

const KINDS: Record<ListedGrant["kind"], { icon: string; right: string }> = {
  command: { icon: "terminal", right: "run" },
  input: { icon: "keyboard", right: "type into this command" },
  file: { icon: "file", right: "edit this file" },
  tool: { icon: "plug", right: "call this MCP tool" },
  folder: { icon: "folder", right: "write here" },
  host: { icon: "globe", right: "connect to this host" },
  hostPort: { icon: "server", right: "use this port of your machine" },
  port: { icon: "browser", right: "open this port to your browser" },
};

const DECISIONS = { allow: "May", prompt: "Must ask to", forbidden: "May never" };
const REACHES = {
  sandbox: " in the sandbox",
  git: " in the sandbox, and write git's files",
  outside: " outside the sandbox",
};

export function showGrants(app: App): Promise<void> {
  const { threadId } = app.chat;
  return showListing(app, {
    title: "Rules and grants",
    empty: "Nothing has been allowed in this thread, and no rule is saved.",
    load: async () => {
      const { data } = await app.server.request("treadle/grants/list", { threadId });
      return Object.entries(SCOPES).flatMap(([scope, label]) => {
        const grants = data.filter((grant) => grant.scope === scope);
        return grants.length ? [heading(label), ...grants.map((x) => entry(app, threadId, x))] : [];
      });
    },
  });
}

function entry({ server }: App, threadId: string, grant: ListedGrant): Entry {
  const { id, kind, subject, reach, file } = grant;
  const remove = () => server.request("treadle/grants/remove", { threadId, id });
  const name = kind === "file" ? shortPath(subject, workspaceRoots()) : subject;
  const action = kind === "command" && file ? "run commands with this prefix" : KINDS[kind].right;
  const right = `${DECISIONS[grant.decision]} ${action}${reach ? REACHES[reach] : ""}`;
  return {
    label: `$(${KINDS[kind].icon}) ${literal(name)}`,
    detail: grant.removable ? right : `${right}. To remove it, edit its file.`,
    buttons: [
      ...(grant.removable ? [deed("trash", "Remove", remove)] : []),
      ...(file
        ? [deed("go-to-file", "Open its file", () => openPlace({ path: file }, "/"), true)]
        : []),
    ],
  };
}
