// How a question about a command is worded, by what the command asks for. Pure.

import type { CommandPrompt } from "./state";

export interface CommandWords {
  icon: string;
  title: string;
  accept: string;
  /** What allowing it for the thread would mean, where that can be done. */
  forThread?: { label: string; hint: string };
}

const SAME_AGAIN = inThread("Run it, and allow the same again without asking");

export function commandWords({ asks, host, wants }: CommandPrompt): CommandWords {
  if (asks === "input") {
    const hint = "Type it, and anything else into this command, without asking";
    const forThread = { label: "Allow all input", hint };
    return { icon: "keyboard", title: "Type into this command?", accept: "Type it", forThread };
  }
  if (asks === "host") {
    const forThread = inThread("Let any command of this thread connect there");
    return { icon: "globe", title: `Connect to ${host ?? ""}?`, accept: "Allow once", forThread };
  }
  if (asks === "port") {
    const title = `Open port ${wants.port ?? ""} to your browser?`;
    return { icon: "browser", title, accept: "Open" };
  }
  const [first, ...others] = narrowGrants(wants);
  if (!first) {
    const icon = wants.outside ? "unlock" : "terminal";
    return { icon, title: "Run this command?", accept: "Run", forThread: SAME_AGAIN };
  }
  const rights = [first, ...others].map(({ right }) => right);
  const lasting = [first, ...others].filter((grant) => grant.lasts).map(({ right }) => right);
  return {
    icon: first.icon,
    title: `Let this command ${rights.join(" and ")}?`,
    accept: "Allow once",
    forThread: lasting.length
      ? inThread(`Let any command of this thread ${lasting.join(" and ")}`)
      : SAME_AGAIN,
  };
}

/** One that `lasts` is given to the whole thread. Git's is given only to the same command. */
function narrowGrants({ git, folders, hostPorts }: CommandPrompt["wants"]) {
  const grants = [];
  if (git) grants.push({ icon: "git-commit", right: "change the git repository", lasts: false });
  if (folders)
    grants.push({ icon: "folder", right: `write to ${folders.join(", ")}`, lasts: true });
  if (hostPorts) {
    const right = `use port ${hostPorts.join(", ")} of your machine`;
    grants.push({ icon: "server", right, lasts: true });
  }
  return grants;
}

function inThread(hint: string) {
  return { label: "Allow in this thread", hint };
}
