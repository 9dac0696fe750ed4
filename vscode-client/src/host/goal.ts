// `/goal`: showing and changing the objective for which the server starts turns by itself.

import type * as wire from "../shared/wire";
import type { Connection } from "./connection";

export const NO_GOAL = "There is no goal. Set one with /goal and what is to be achieved.";

const STATES: Record<wire.ThreadGoal["status"], string> = {
  active: "Goal",
  paused: "Goal paused",
  blocked: "Goal blocked",
  usageLimited: "Goal out of quota",
  budgetLimited: "Goal out of budget",
  complete: "Goal met",
};

export function describeGoal(goal: wire.ThreadGoal): string {
  const budget = goal.tokenBudget === null ? "" : ` of ${goal.tokenBudget}`;
  return `${STATES[goal.status]}: ${goal.objective} (${goal.tokensUsed}${budget} tokens)`;
}

/** What the user is told of a change, or null if only the counts have moved. */
export function goalNews(before: wire.ThreadGoal | null, after: wire.ThreadGoal | null) {
  if (!after) return before ? "The goal is cleared." : null;
  const members = ["status", "objective", "tokenBudget"] as const;
  return members.every((name) => before?.[name] === after[name]) ? null : describeGoal(after);
}

/** `text` is `pause`, `resume`, `clear`, `budget` with a number or `none`, or else an objective. */
export async function changeGoal(request: Connection["request"], threadId: string, text: string) {
  const budget = /^budget\s+(\d+|none)$/.exec(text)?.[1];
  if (text === "clear") {
    await request("thread/goal/clear", { threadId });
  } else if (text === "pause" || text === "resume") {
    await request("thread/goal/set", { threadId, status: text === "pause" ? "paused" : "active" });
  } else if (budget) {
    const tokenBudget = budget === "none" ? null : Number(budget);
    await request("thread/goal/set", { threadId, tokenBudget });
  } else {
    const { goal } = await request("thread/goal/get", { threadId });
    // An unfinished goal is edited, and keeps its budget. After one that was met, counts start anew.
    if (goal?.status === "complete") await request("thread/goal/clear", { threadId });
    await request("thread/goal/set", { threadId, objective: text, status: "active" });
  }
}
