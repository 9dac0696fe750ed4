// How the protocol's items and errors read in the chat. Pure. A row holds a bounded part of any
// output, so that redrawing it while it streams stays cheap.

import { stripVTControlCharacters } from "node:util";

import type * as wire from "../shared/wire";
import type { CommandName } from "../shared/commands";
import type { CommandRow, Notice, PatchedFile, RowContent, ToolRow } from "../shared/state";
import { baseName, revealHidden } from "../shared/words";
import { chipOf, fromInputs } from "./attachments";

const OUTPUT_SHOWN = 8000;
const DIFF_LINES_SHOWN = 120;
const DIFF_LINE_LENGTH = 400;

export interface Circumstances {
  turnId: string;
  live: boolean;
  opensTurn: boolean;
  progress: string;
  /** The turn failed or was stopped at this item, which has no status to say so. */
  cutShort?: boolean;
  /** It belongs to a response that broke off and was asked for again. */
  abandoned?: boolean;
}

export function present(
  item: wire.ThreadItem,
  { turnId, live, opensTurn, progress, cutShort, abandoned }: Circumstances,
): RowContent {
  if (abandoned && "text" in item) return { kind: "abandoned", text: item.text };
  switch (item.type) {
    case "userMessage": {
      const { text, attachments } = fromInputs(item.content);
      return { kind: "user", text, chips: attachments.map(chipOf), opensTurn };
    }
    case "hookPrompt": {
      const reasons = item.fragments.map((fragment) => fragment.text);
      return toolRow("tools", "Hook", reasons.join(" "), live);
    }
    case "agentMessage":
      return { kind: "message", text: item.text };
    case "plan":
      return { kind: "plan", text: item.text };
    case "reasoning":
      return { kind: "reasoning", text: item.summary.join("\n\n") || item.content.join("\n\n") };
    case "commandExecution":
      return commandRow(item);
    case "fileChange":
      return { kind: "patch", files: item.changes.map(patchedFile), outcome: item.status };
    case "mcpToolCall":
      return mcpRow(item, progress);
    case "dynamicToolCall":
      return { ...toolRow("tools", item.tool, "", live), outcome: item.status };
    case "collabAgentToolCall":
      return agentRow(item, turnId, live);
    case "webSearch":
      return toolRow("globe", "Web search", item.query || (item.action?.url ?? ""), live);
    case "imageView":
      return toolRow("file-media", "Viewed", baseName(item.path), live);
    case "enteredReviewMode":
      return { kind: "divider", icon: "checklist", text: `Review: ${item.review}` };
    case "exitedReviewMode":
      return {
        kind: "divider",
        icon: "checklist",
        text: cutShort ? "Review not finished" : "Review finished",
      };
    case "contextCompaction": {
      const outcome = cutShort ? "Ended at compaction" : "Context compacted";
      return { kind: "divider", icon: "fold", text: live ? "Compacting…" : outcome };
    }
    default:
      // A newer server may have more kinds.
      return toolRow("tools", (item as { type: string }).type, "", live);
  }
}

/** Drops the wrapper of a system shell, where what is left is exactly the script that it runs. */
export function scriptOf(command: string): string {
  const wrapper = /^(?:\/usr)?\/bin\/(?:ba|z|da)?sh -l?c (?:'((?:[^']|'"'"')*)'|([\w./-]+))$/;
  const [, quoted, bare] = wrapper.exec(command) ?? [];
  return revealHidden(quoted?.replaceAll(`'"'"'`, "'") ?? bare ?? command);
}

/** As a terminal would leave it: no escape codes, and only the last state of a progress line. */
export function terminalText(output: string): string {
  return stripVTControlCharacters(output)
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n")
    .trimEnd();
}

const RETRY = { label: "Try again", command: "retry" } as const;
const UNREACHABLE = { text: "The model could not be reached.", remedy: RETRY };
const FAILURES: Record<string, Pick<Notice, "text" | "remedy">> = {
  contextWindowExceeded: {
    text: "The thread no longer fits the model's context.",
    remedy: { label: "Compact", command: "compact" },
  },
  usageLimitExceeded: {
    text: "The account's usage limit is reached.",
    remedy: { label: "Choose a provider", command: "setUpModel" },
  },
  unauthorized: {
    text: "The provider did not accept the credentials.",
    remedy: { label: "Set up a model", command: "setUpModel" },
  },
  serverOverloaded: { text: "The provider is overloaded.", remedy: RETRY },
  internalServerError: { text: "The provider had an internal error.", remedy: RETRY },
  responseTooManyFailedAttempts: { text: "The provider kept failing.", remedy: RETRY },
  responseStreamDisconnected: { text: "The connection to the model broke.", remedy: RETRY },
  responseStreamConnectionFailed: UNREACHABLE,
  httpConnectionFailed: UNREACHABLE,
};

/** `again` is the command that repeats the turn. */
export function failure(
  { message, codexErrorInfo, additionalDetails }: wire.TurnError,
  again: CommandName,
): Notice {
  const kind =
    typeof codexErrorInfo === "string" ? codexErrorInfo : Object.keys(codexErrorInfo ?? {})[0];
  const words = FAILURES[kind ?? ""] ?? { text: "The turn failed.", remedy: RETRY };
  const detail = [message, additionalDetails].filter(Boolean).join("\n");
  const repeat = words.remedy === RETRY ? { remedy: { ...RETRY, command: again } } : {};
  return { kind: "notice", level: "error", ...words, ...repeat, detail };
}

function commandRow(item: wire.CommandExecutionItem): CommandRow {
  const output = item.aggregatedOutput ?? "";
  return {
    kind: "command",
    command: scriptOf(item.command),
    summary: summarise(item.commandActions),
    outcome: item.status,
    output: terminalText(output.slice(-OUTPUT_SHOWN)),
    outputCut: output.length > OUTPUT_SHOWN,
    exitCode: item.exitCode,
    durationMs: item.durationMs,
    processId: item.processId,
  };
}

function summarise(actions: wire.CommandAction[]): string | null {
  const phrases = new Set<string>();
  for (const action of actions) {
    if (action.type === "unknown") return null;
    if (action.type === "read") phrases.add(`Read ${action.name}`);
    else if (action.type === "listFiles") phrases.add(`Listed ${action.path ?? "files"}`);
    else phrases.add(action.query ? `Searched for ${action.query}` : "Searched");
  }
  return [...phrases].join(", ") || null;
}

function patchedFile({ path, kind, diff }: wire.FileUpdateChange): PatchedFile {
  const movedTo = kind.type === "update" ? kind.move_path : null;
  const body = movedTo ? diff.replace(`\n\nMoved to: ${movedTo}`, "") : diff;
  // An added or deleted file comes as its bare text.
  const sign = { add: "+", delete: "-", update: "" }[kind.type];
  const lines = (body ? body.replace(/\r?\n$/, "").split(/\r?\n/) : []).map((line) => sign + line);
  const counted = (mark: string) => lines.filter((line) => line.startsWith(mark)).length;
  return {
    path,
    kind: kind.type,
    movedTo,
    lines: { added: counted("+"), removed: counted("-") },
    preview: lines
      .slice(0, DIFF_LINES_SHOWN)
      .map(revealHidden)
      .map((line) =>
        line.length > DIFF_LINE_LENGTH ? `${line.slice(0, DIFF_LINE_LENGTH)}…` : line,
      ),
    omittedLines: Math.max(0, lines.length - DIFF_LINES_SHOWN),
  };
}

function mcpRow(item: wire.McpToolCallItem, progress: string): ToolRow {
  const parts = (item.result?.content ?? []) as { type?: string; text?: string }[];
  const structured = item.result?.structuredContent;
  const output =
    item.error?.message ??
    (parts.map((part) => part.text ?? `[${part.type ?? "content"}]`).join("\n") ||
      (structured ? JSON.stringify(structured, null, 2) : ""));
  return {
    kind: "tool",
    icon: "plug",
    title: item.tool,
    detail: item.status === "inProgress" && progress ? progress : item.server,
    input: head(JSON.stringify(item.arguments ?? {}, null, 2)),
    output: head(output),
    outcome: item.status,
  };
}

const AGENT_TITLES = {
  spawnAgent: "Start a sub-agent",
  sendInput: "Write to a sub-agent",
  wait: "Wait for sub-agents",
  closeAgent: "Close a sub-agent",
  resumeAgent: "Resume a sub-agent",
};

function agentRow(
  item: Extract<wire.ThreadItem, { type: "collabAgentToolCall" }>,
  turnId: string,
  live: boolean,
): RowContent {
  const task = item.prompt ?? "";
  const [agentId] = item.receiverThreadIds;
  if (agentId && task && item.status === "completed") {
    return { kind: "agent", agentId, messageId: `${turnId}:${item.id}`, task: head(task) };
  }
  const states = item.tool === "wait" ? Object.values(item.agentsStates) : [];
  const faults = states.flatMap(({ status, message }) => (status === "errored" && message) || []);
  const detail = task.split("\n")[0] || faults.join(" ");
  const row = toolRow("organization", AGENT_TITLES[item.tool], detail, live);
  return { ...row, input: head(task), outcome: item.status };
}

function toolRow(icon: string, title: string, detail: string, live: boolean): ToolRow {
  const outcome = live ? "inProgress" : "completed";
  return { kind: "tool", icon, title, detail, input: "", output: "", outcome };
}

function head(text: string): string {
  return text.length > OUTPUT_SHOWN ? `${text.slice(0, OUTPUT_SHOWN)}…` : text;
}
