// The commands that the palette, the view's buttons and slash commands share.
// Each is `treadle.NAME` in VS Code.

export type CommandName =
  | "focus"
  | "newChat"
  | "history"
  | "rename"
  | "fork"
  | "archive"
  | "newWorktree"
  | "forkToWorktree"
  | "worktrees"
  | "hooks"
  | "stop"
  | "retry"
  | "approve"
  | "decline"
  | "undo"
  | "redo"
  | "reviewChanges"
  | "reviewThread"
  | "stageThread"
  | "compact"
  | "goal"
  | "review"
  | "plan"
  | "implementPlan"
  | "pickModel"
  | "pickEffort"
  | "pickPermissions"
  | "pickFolder"
  | "showGrants"
  | "showJobs"
  | "showMcpServers"
  | "addToChat"
  | "addProblems"
  | "setUpModel"
  | "useChatGpt"
  | "useApiKey"
  | "useLocalModel"
  | "signOut"
  | "locateExecutable"
  | "openFolder"
  | "manageTrust"
  | "restart"
  | "showLog";

export const slashCommands: readonly { name: string; command: CommandName; detail: string }[] = [
  { name: "plan", command: "plan", detail: "Agree on a plan before any edit" },
  { name: "review", command: "review", detail: "Have the model review your changes" },
  { name: "goal", command: "goal", detail: "Have it work on until an objective is met" },
  { name: "compact", command: "compact", detail: "Summarise the thread to free context" },
  { name: "changes", command: "reviewThread", detail: "Review all that this thread has changed" },
  { name: "stage", command: "stageThread", detail: "Stage this thread's changes in git" },
  { name: "undo", command: "undo", detail: "Take back the last turn's file changes" },
  { name: "redo", command: "redo", detail: "Make undone changes again" },
  { name: "model", command: "pickModel", detail: "Choose the model" },
  { name: "effort", command: "pickEffort", detail: "Choose how hard it thinks" },
  { name: "permissions", command: "pickPermissions", detail: "Choose what it may do unasked" },
  { name: "rules", command: "showGrants", detail: "See and remove what you have allowed" },
  { name: "jobs", command: "showJobs", detail: "See and stop background jobs" },
  { name: "mcp", command: "showMcpServers", detail: "See MCP servers, and sign in to one" },
  { name: "new", command: "newChat", detail: "Start a new thread" },
  { name: "threads", command: "history", detail: "Search and resume threads" },
  { name: "rename", command: "rename", detail: "Name this thread" },
  { name: "fork", command: "fork", detail: "Continue in a copy of this thread" },
  { name: "worktree", command: "newWorktree", detail: "Start a thread in a copy of the checkout" },
  { name: "worktrees", command: "worktrees", detail: "List the copies, and the work in them" },
  { name: "hooks", command: "hooks", detail: "See your hooks, and turn them on or off" },
  { name: "archive", command: "archive", detail: "Put this thread away" },
];

/** Any other text that starts with a slash, such as a path, is an ordinary message. */
export function parseSlash(text: string): { command: CommandName; argument: string } | null {
  const [, name, argument = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(text.trim()) ?? [];
  const command = slashCommands.find((entry) => entry.name === name)?.command;
  // These take a name. With more words, it is a sentence that starts with a path.
  if ((command === "pickModel" || command === "pickEffort") && !/\s/.test(argument))
    return { command, argument };
  if (
    !command ||
    (argument && !["plan", "goal", "newWorktree", "review", "rename"].includes(command))
  )
    return null;
  return { command, argument };
}
