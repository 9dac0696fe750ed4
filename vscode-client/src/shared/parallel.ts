// What the view is told of goals, hooks and worktrees, and what it asks about them.

import type * as wire from "./wire";

export type Goal = wire.ThreadGoal & wire.GoalStanding;

/** A hook that does not run until the user trusts it. */
export interface HookQuestion {
  key: string;
  /** Stands for the very hook that is shown. */
  hash: string;
  changed: boolean;
  occasion: string;
  command: string;
  sourcePath: string;
  others: number;
}

export interface WorktreeFile {
  /** In the user's checkout. */
  path: string;
  kind: "add" | "update" | "delete";
  lines: { added: number; removed: number } | null;
  /** Why an apply leaves it out. */
  left: "conflict" | "skipped" | "ignored" | null;
}

export interface WorktreeState extends wire.WorktreePlace {
  /** Undefined until it has been looked at, and null once it is removed. */
  summary: wire.WorktreeSummary | null | undefined;
  files: WorktreeFile[];
  working: boolean;
  /** What came of the last thing that the user did with it. */
  outcome: string;
}

export type WorktreeDeed = "review" | "apply" | "overwrite" | "undo" | "keep" | "discard";

export type ParallelAction =
  | { type: "goal"; change: "pause" | "resume" | "clear" | "budget" }
  | { type: "trustHook"; key: string; hash: string; trusted: boolean }
  | { type: "worktree"; deed: WorktreeDeed; path?: string }
  /** Asks for the last `rows` of what a sub-agent did about a message, now and as they change. */
  | { type: "watchAgent"; agentId: string; messageId: string; rows: number };
