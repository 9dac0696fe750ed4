// Opening a stored thread. Servers share threads, and an idle one goes to whichever opens it.
// In Restricted Mode every thread opens read-only.

import * as vscode from "vscode";

import type * as wire from "../shared/wire";
import type { Goal } from "../shared/parallel";
import type { Away, Settings } from "../shared/state";
import type { Connection } from "./connection";
import { levelOf, threadPolicies } from "./permissions";
import { goalIn } from "./transcript";
import { workspaceRoots } from "./workspace";

type Request = Connection["request"];

export interface Opened {
  thread: wire.Thread;
  settings: Settings;
  /** Set on a copy to read, whose settings are not known and not shown. */
  away: Away | null;
  worktree: wire.WorktreePlace | null;
  /** Only for a copy to read. Any other thread's comes as a notification. */
  goal?: Goal | null;
}

export async function startThread(request: Request, params: wire.ThreadStartParams) {
  return openedBy(await request("thread/start", params));
}

/** Takes the thread from any server that has it. Fails with `BusyElsewhere` if that one is at work. */
export async function resumeThread(request: Request, threadId: string): Promise<Opened> {
  const opened = await request("thread/resume", { threadId, ...overrides() });
  const { cwd, runtimeWorkspaceRoots: roots } = opened;
  // Only the roots can be written, and a thread may work in a folder that this window lacks.
  if (!roots.some((root) => `${cwd}/`.startsWith(`${root}/`))) {
    await request("thread/settings/update", { threadId, runtimeWorkspaceRoots: [cwd, ...roots] });
  }
  // Restricted Mode asks before an edit. A thread that asks before commands too goes on doing so.
  if (!vscode.workspace.isTrusted && opened.approvalPolicy !== "untrusted") {
    const { approvalPolicy } = threadPolicies("ask");
    await request("thread/settings/update", { threadId, approvalPolicy });
  }
  return openedBy(opened);
}

export async function forkThread(
  request: Request,
  threadId: string,
  beforeTurnId: string | null,
  worktree: boolean,
) {
  const params = {
    threadId,
    beforeTurnId,
    excludeTurns: true,
    treadle: { worktree },
    ...overrides(),
  };
  const { thread } = await request("thread/fork", params);
  // Only the reply to a resume says whether the thread is in plan mode.
  return resumeThread(request, thread.id);
}

/** For a thread that cannot be resumed now. */
export async function readThread(request: Request, threadId: string, away: Away): Promise<Opened> {
  const { thread } = await request("thread/read", { threadId, includeTurns: true });
  const settings: Settings = {
    cwd: thread.cwd,
    provider: thread.modelProvider,
    model: thread.model ?? "",
    effort: null,
    permissions: "ask",
    planning: false,
  };
  // A thread must stay readable when its goal or its worktree is not.
  const goal = await request("thread/goal/get", { threadId }).then(goalIn, () => null);
  const worktree = await request("treadle/worktree/list", { threadId }).then(
    ({ data }) => data[0] ?? null,
    () => null,
  );
  return { thread, settings, away, worktree, goal };
}

function overrides() {
  const restriction = vscode.workspace.isTrusted ? {} : { sandbox: threadPolicies("ask").sandbox };
  return { runtimeWorkspaceRoots: workspaceRoots(), ...restriction };
}

function openedBy(
  response: wire.ThreadStartResponse & { collaborationMode?: wire.CollaborationMode | null },
): Opened {
  const settings = {
    cwd: response.cwd,
    provider: response.modelProvider,
    model: response.model,
    effort: response.reasoningEffort,
    permissions: levelOf(response.sandbox, response.approvalPolicy),
    planning: response.collaborationMode?.mode === "plan",
  };
  return {
    thread: response.thread,
    settings,
    away: null,
    worktree: response.treadle?.worktree ?? null,
  };
}
