// What the extension host tells the chat view, and what the view asks of it.
// The host owns all state, so a view can be thrown away and drawn again from these messages.

import type * as wire from "./wire";
import type { CommandName } from "./commands";
import type { Goal, HookQuestion, ParallelAction, WorktreeState } from "./parallel";

export type Outcome = "inProgress" | "completed" | "failed" | "declined";
export type ChangeKind = "add" | "update" | "delete";

export interface Place {
  path: string;
  line?: number;
  endLine?: number;
}

/** A piece of context as the user sees it, before sending and after. */
export interface Chip {
  icon: string;
  label: string;
  detail: string;
  place?: Place;
  image?: string;
}

export interface FileSummary {
  path: string;
  kind: ChangeKind;
  /** Null for a file that is not text. */
  lines: { added: number; removed: number } | null;
}

export interface PatchedFile extends FileSummary {
  movedTo: string | null;
  /** The start of the diff, each line with its sign. */
  preview: string[];
  omittedLines: number;
}

export interface ChangedFile extends FileSummary {
  movedFrom: string | null;
  /** It may be someone else's change, so only an action that names the file touches it. */
  doubtful: boolean;
  undone: boolean;
  /** Why the last undo or redo left this file alone. */
  problem: string | null;
}

export interface TurnChanges {
  files: ChangedFile[];
  /** What the turn also changed, and undo does not cover. */
  uncovered: string[];
}

/** While some of a file's changes are not accepted, it describes only those. */
export type ThreadFile = ChangedFile & { accepted: boolean };

export type ThreadChangesVerb = "review" | "accept" | "undo" | "stage";

export interface Notice {
  kind: "notice";
  level: "info" | "warning" | "error";
  text: string;
  detail?: string;
  remedy?: { label: string; command: CommandName };
}

export interface CommandRow {
  kind: "command";
  command: string;
  /** Plain words for a command that only looks around, such as "Read main.py". */
  summary: string | null;
  outcome: Outcome;
  output: string;
  outputCut: boolean;
  exitCode: number | null;
  durationMs: number | null;
  processId: string | null;
}

export interface ToolRow {
  kind: "tool";
  icon: string;
  title: string;
  detail: string;
  input: string;
  output: string;
  outcome: Outcome;
}

/** A message of the model's to a sub-agent. What came of it is sent apart, as an `AgentWork`. */
export interface AgentRow {
  kind: "agent";
  agentId: string;
  messageId: string;
  task: string;
}

export interface AgentWork {
  name: string;
  role: string | null;
  cwd: string;
  /** It is "redirected" once it has read a further message in the same turn. */
  status: wire.Turn["status"] | "redirected" | "unread";
  rows: Row[];
  earlier: number;
  /** Why its thread could not be read. */
  fault: string | null;
}

export type RowContent =
  | { kind: "user"; text: string; chips: Chip[]; opensTurn: boolean }
  | { kind: "message" | "plan" | "reasoning" | "abandoned"; text: string }
  | { kind: "answers"; questions: wire.AnsweredQuestion[] }
  | { kind: "patch"; files: PatchedFile[]; outcome: Outcome }
  | { kind: "divider"; icon: string; text: string }
  /** `changes` is null until a view that shows the row asks for them. */
  | { kind: "changes"; changes: TurnChanges | null }
  | CommandRow
  | ToolRow
  | AgentRow
  | Notice;

export type Row = RowContent & {
  index: number;
  turnId: string;
  itemId: string | null;
  live: boolean;
};

export interface CommandPrompt {
  kind: "command";
  itemId: string;
  /** With any but "run", the command already runs, and `reason` says what it waits for. */
  asks: "run" | "input" | "host" | "port";
  host: string | null;
  wants: wire.GrantQuestion;
  command: string;
  cwd: string | null;
  reason: string | null;
  prefix: string[] | null;
}

export interface PatchPrompt {
  kind: "patch";
  itemId: string;
  reason: string | null;
  /** Whether the user has settled any part of it in the diff editor. */
  begun: boolean;
  /** Whether declining keeps what the user has accepted or typed there. */
  declinesInPart: boolean;
}

export type PromptContent =
  | CommandPrompt
  | PatchPrompt
  | { kind: "questions"; questions: wire.Question[] }
  | { kind: "elicitation"; request: wire.McpServerElicitationRequestParams };

export type Prompt = PromptContent & { key: string };

export type Reply =
  | wire.CommandExecutionRequestApprovalResponse
  | wire.FileChangeRequestApprovalResponse
  | wire.ToolRequestUserInputResponse
  | wire.McpServerElicitationRequestResponse;

/** Settles a prompt with the user's reply. */
export type Answer = (reply: Reply) => void;

export type PermissionLevel = "ask" | "careful" | "workspace" | "full";

export interface Settings {
  cwd: string;
  provider: string;
  model: string;
  effort: string | null;
  permissions: PermissionLevel;
  planning: boolean;
}

/** Why this window's server does not have a thread that is on show. */
export type Away = "elsewhere" | "unresumed";

export interface ChatState {
  threadId: string;
  settings: Settings;
  /** While this is set, the settings may be out of date. */
  away: Away | null;
  turn: { startedAtMs: number; stopping: boolean; retry: string | null } | null;
  prompts: Prompt[];
  /** Messages that the model has not seen yet. */
  outbox: { id: string; text: string; queued: boolean }[];
  steps: wire.PlanStep[];
  goal: Goal | null;
  /** What each hook that is running says of itself. */
  hooks: string[];
  usage: wire.ThreadTokenUsage | null;
  cost: wire.ThreadCost | null;
  jobs: wire.Job[];
  /** Those that are open to the user's machine. */
  ports: wire.ListeningPort[];
}

export interface McpFault {
  name: string;
  error: string | null;
  needsSignIn: boolean;
}

export interface Tab {
  threadId: string;
  title: string;
  status: "idle" | "working" | "waiting" | "unread";
}

export type Phase =
  | { name: "starting" | "ready" | "noFolder" }
  | { name: "missing" | "failed" | "crashed"; reason: string };

export interface ViewState {
  phase: Phase;
  needsModel: boolean;
  /** Whether the model of the thread on show has a reasoning effort to choose. */
  offersEfforts: boolean;
  restricted: boolean;
  /** A project, or new content of its `.codex/`, that the user has not yet trusted or refused. */
  askTrust: { folder: string; about: "project" | "content" } | null;
  askHook: HookQuestion | null;
  /** That of the thread on show. */
  worktree: WorktreeState | null;
  worktreesWithWork: number;
  warnings: string[];
  mcpFaults: McpFault[];
  roots: string[];
  tabs: Tab[];
  recent: { threadId: string; title: string; updatedAt: number }[];
  chat: ChatState | null;
  threadFiles: ThreadFile[];
  editor: { chip: Chip; included: boolean } | null;
}

export interface Suggestion {
  icon: string;
  label: string;
  detail: string;
  /** What replaces the word being typed. */
  insert: string;
  action?: Action;
}

/** The text of a message box. */
export interface DraftText {
  key: string;
  text: string;
  /** How many of the texts that the host has put back are taken into account. */
  returns: number;
}

export type Update =
  | { type: "state"; state: ViewState }
  | { type: "rows"; reset: boolean; rows: Row[] }
  | { type: "agents"; works: Record<string, AgentWork> }
  | { type: "draft"; draft: DraftText }
  | { type: "returned"; text: string }
  | { type: "chips"; chips: Chip[] }
  | { type: "suggestions"; word: string; suggestions: Suggestion[] }
  | { type: "focus" };

/** Those of the paths in a `findPaths` that name something. */
export interface ExistingPaths {
  type: "existing";
  paths: string[];
}

/** A key for the approval that waits. Only the page knows whether one is in sight. */
export interface DecisionKey {
  type: "decide";
  decision: "accept" | "decline";
}

export type Action =
  | ParallelAction
  | { type: "ready" }
  | { type: "focused"; focused: boolean }
  | { type: "run"; command: CommandName }
  | { type: "type"; draft: DraftText }
  | { type: "send"; text: string; queue: boolean }
  | { type: "unqueue"; id: string }
  | { type: "suggest"; word: string }
  | { type: "attach"; input: wire.UserInput }
  | { type: "detach"; index: number }
  | { type: "toggleEditor" | "dismissPlan" }
  /** What is typed under a prompt so far. */
  | { type: "typeAnswer"; key: string; text: string }
  | { type: "answer"; key: string; reply: Reply }
  | { type: "reviewProposal"; key: string; path?: string }
  | { type: "loadChanges"; turnId: string }
  | { type: "reviewTurn"; turnId: string; path?: string }
  | { type: "undo" | "redo"; turnId: string; path?: string }
  | { type: "threadChanges"; verb: ThreadChangesVerb; path?: string }
  | { type: "forkAt" | "rewindTo"; turnId: string }
  | { type: "openThread"; threadId: string }
  | { type: "findPaths"; paths: string[] }
  | { type: "openPlace"; place: Place }
  | { type: "openOutput"; turnId: string; index: number }
  | { type: "endProcess"; processId: string }
  | { type: "browsePort"; port: number }
  | { type: "signInMcp" | "retryMcp" | "dismissMcp"; name: string }
  | { type: "copy" | "insert" | "complain"; text: string }
  | { type: "trust"; trusted: boolean }
  | { type: "dismiss"; warning: string };
