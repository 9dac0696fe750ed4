// How a thread's hooks read in the chat: those that are running, and what each had to say.

import type * as wire from "../shared/wire";

const OCCASIONS: Record<wire.HookRunSummary["eventName"], string> = {
  sessionStart: "when a thread starts",
  sessionEnd: "when a thread closes",
  userPromptSubmit: "before each message",
  preToolUse: "before a tool call",
  permissionRequest: "before an approval",
  postToolUse: "after a tool call",
  stop: "at the end of a turn",
  interrupt: "when a turn is stopped",
  subagentStart: "when a sub-agent starts",
  subagentStop: "when a sub-agent finishes",
  preCompact: "before a compaction",
  postCompact: "after a compaction",
  preModelRequest: "before each model request",
  postModelRequest: "after each model request",
};

export function occasionOf({ eventName, matcher }: wire.CommandHook | wire.McpToolHook): string {
  return OCCASIONS[eventName] + (matcher && matcher !== "*" ? ` (${matcher})` : "");
}

export function hookStatus({ eventName, statusMessage }: wire.HookRunSummary): string {
  return statusMessage ? `Hook: ${statusMessage}` : `Hook ${OCCASIONS[eventName]}`;
}

/** Context is for the model, and what a hook sends the model back with comes as an item. */
export function hookNews({ eventName, status, entries }: wire.HookRunSummary): string[] {
  const sendsBack = status === "blocked" && ["stop", "subagentStop"].includes(eventName);
  const what = eventName === "userPromptSubmit" ? "your message" : "a step";
  const hook = `The hook that runs ${OCCASIONS[eventName]}`;
  const openings = {
    warning: `${hook} says`,
    error: `${hook} failed`,
    feedback: `A hook blocked ${what}`,
    stop: `A hook stopped ${what}`,
  };
  return entries.flatMap(({ kind, text }) =>
    kind === "context" || (kind === "feedback" && sendsBack) ? [] : `${openings[kind]}: ${text}`,
  );
}
