// The thread's goal, above the message box: its objective, how it stands, and what it has used.

import type { Goal, ParallelAction } from "../shared/parallel";
import type { ChatState } from "../shared/state";
import { duration } from "../shared/words";
import { post, runner } from "./host";
import { Button, Icon, IconButton } from "./parts";

const STATES: Record<Goal["status"], { icon: string; title: string; why?: string }> = {
  active: { icon: "target", title: "Goal" },
  paused: { icon: "debug-pause", title: "Goal paused" },
  blocked: { icon: "warning", title: "Goal blocked", why: "The model needs you to go on." },
  usageLimited: { icon: "warning", title: "Goal out of quota" },
  budgetLimited: { icon: "warning", title: "Goal out of budget" },
  complete: { icon: "pass-filled", title: "Goal met" },
};

function changer(change: (ParallelAction & { type: "goal" })["change"]) {
  return () => post({ type: "goal", change });
}

export function GoalPanel({ goal, chat }: { goal: Goal; chat: ChatState }) {
  const { status, tokensUsed, tokenBudget } = goal;
  const running = status === "active" && !goal.waiting;
  const inPlanMode = running && chat.settings.planning;
  const { icon, title, why } = STATES[status];
  const reason = inPlanMode ? "It starts no turn in plan mode." : (goal.reason ?? why);
  const number = (tokens: number) => tokens.toLocaleString("en");
  return (
    <section class={`panel goal ${status}`} aria-label="Goal">
      <div class="line">
        <Icon name={icon} />
        <span class="title clip spacer" role="status">
          {goal.waiting || inPlanMode ? "Goal waiting" : title}
        </span>
        {running ? (
          <IconButton icon="debug-pause" label="Pause the goal" onClick={changer("pause")} />
        ) : (
          status !== "complete" && (
            <IconButton icon="play" label="Resume the goal" onClick={changer("resume")} />
          )
        )}
        <IconButton icon="edit" label="Edit the goal" onClick={runner("goal")} />
        <IconButton icon="close" label="Clear the goal" onClick={changer("clear")} />
      </div>
      <div class="objective">{goal.objective}</div>
      {reason && <div class="muted reason">{reason}</div>}
      {status === "paused" && chat.turn && <div class="muted">The running turn goes on.</div>}
      <div class="buttons muted">
        <Button look="quiet" title="Change the budget" onClick={changer("budget")}>
          {number(tokensUsed)}
          {tokenBudget === null ? " tokens, no budget" : ` of ${number(tokenBudget)} tokens`}
        </Button>
        <span>{duration(goal.timeUsedSeconds * 1000)}</span>
      </div>
    </section>
  );
}
