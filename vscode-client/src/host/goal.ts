// `/goal` and the goal's buttons: changing the objective for which the server starts turns by itself.

import type { Goal, ParallelAction } from "../shared/parallel";
import type * as wire from "../shared/wire";
import type { Chat } from "./chat";
import { askUntilTaken } from "./inputs";
import { askText } from "./pickers";
import { BusyElsewhere, type Server } from "./server";

type Changes = Omit<wire.ThreadGoalSetParams, "threadId">;

const BUDGET = /^(?:none|[1-9][\d,]*)$/;

/** `text` is `pause`, `resume`, `clear`, `budget` with a number or `none`, or else an objective. */
export async function runGoal(server: Server, chat: Chat, text: string): Promise<void> {
  const budget = /^budget\s+(\S+)$/.exec(text)?.[1];
  if (text === "pause" || text === "resume" || text === "clear" || text === "budget") {
    return changeGoal(server, chat, text);
  }
  if (budget) return set(server, chat, { tokenBudget: tokensIn(budget) });
  if (text) return setObjective(server, chat, text, "active");
  const { goal } = chat.transcript;
  const value = goal && goal.status !== "complete" ? goal.objective : "";
  await askUntilTaken(
    { title: "Goal", prompt: "What is to be achieved", value },
    async (objective) => {
      // Rewording a goal that the user has paused is no request to go on.
      const status = chat.transcript.goal?.status === "paused" ? "paused" : "active";
      if (objective) await setObjective(server, chat, objective, status);
    },
  );
}

/** An unfinished goal is edited, and keeps its budget. After one that was met, counts start anew. */
async function setObjective(
  server: Server,
  chat: Chat,
  objective: string,
  status: Goal["status"],
): Promise<void> {
  const stored = await server.request("thread/goal/get", { threadId: chat.threadId });
  if (stored.goal?.status === "complete") await changeGoal(server, chat, "clear");
  await set(server, chat, { objective, status });
}

export async function changeGoal(
  server: Server,
  chat: Chat,
  change: (ParallelAction & { type: "goal" })["change"],
): Promise<void> {
  const { goal } = chat.transcript;
  const isSpent = goal && goal.tokenBudget !== null && goal.tokensUsed >= goal.tokenBudget;
  if (change === "clear") {
    await server.request("thread/goal/clear", { threadId: chat.threadId });
  } else if (change === "pause") {
    await set(server, chat, { status: "paused" });
  } else if (change === "resume" && !isSpent) {
    await set(server, chat, { status: "active" });
  } else {
    if (!goal) throw new Error("There is no goal. Set one with /goal and what is to be achieved.");
    const answer = await askBudget(goal);
    const status = change === "resume" ? "active" : null;
    if (answer) await set(server, chat, { tokenBudget: tokensIn(answer), status });
  }
}

/** A goal goes on only in the server that has its thread. One that is at work there keeps it. */
async function set(server: Server, chat: Chat, changes: Changes): Promise<void> {
  if (changes.status === "active") {
    await chat.takeBack().catch((error: unknown) => {
      if (!(error instanceof BusyElsewhere)) throw error;
    });
  }
  await server.request("thread/goal/set", { threadId: chat.threadId, ...changes });
}

function askBudget({ tokenBudget, tokensUsed }: Goal) {
  const used = tokensUsed.toLocaleString("en");
  return askText(`The goal's budget in tokens, or "none". It has used ${used}.`, {
    value: String(tokenBudget ?? "none"),
    validateInput: (text) =>
      BUDGET.test(text.trim()) && (tokensIn(text.trim()) ?? Infinity) > tokensUsed
        ? null
        : `Give a number above ${used}, or "none".`,
  });
}

function tokensIn(text: string): number | null {
  if (!BUDGET.test(text)) throw new Error('A budget is a number of tokens, or "none".');
  return text === "none" ? null : Number(text.replaceAll(",", ""));
}
