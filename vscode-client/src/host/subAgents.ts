// What sub-agents do, for the rows of their parents' transcripts. A turn that runs in this window
// is followed as it is heard, and any other is read from the store when a row first asks for it.

import type { AgentWork, Row } from "../shared/state";
import type * as wire from "../shared/wire";
import { messageOf } from "../shared/words";
import type { Connection, Notification } from "./connection";
import { Transcript } from "./transcript";

interface AgentTurn {
  transcript: Transcript;
  status: wire.Turn["status"];
  heard: boolean;
}

interface Agent {
  turns: Map<string, AgentTurn>;
  /** Undefined until it is asked for, and null until it comes. */
  thread?: wire.Thread | null;
  fault?: string;
}

interface Watch {
  agentId: string;
  rows: number;
  stale: boolean;
}

export class SubAgents {
  private readonly agents = new Map<string, Agent>();
  /** By the id of the parent's message. */
  private readonly watches = new Map<string, Watch>();

  constructor(
    private readonly request: Connection["request"],
    private readonly isChat: (threadId: string) => boolean,
    private readonly changed: () => void,
  ) {}

  /** A sub-agent's turn may start before its parent's item names it. */
  hear(notification: Notification): void {
    const { method, params } = notification;
    if (
      method === "turn/started" &&
      (this.agents.has(params.threadId) || !this.isChat(params.threadId))
    ) {
      const turn = { transcript: new Transcript([]), status: params.turn.status, heard: true };
      this.agent(params.threadId).turns.set(params.turn.id, turn);
    }
    const threadId = "threadId" in params ? params.threadId : null;
    const turnId = "turn" in params ? params.turn.id : "turnId" in params ? params.turnId : null;
    const turn = this.agents.get(threadId ?? "")?.turns.get(turnId ?? "");
    if (!threadId || !turn?.heard) return;
    // A transcript adds to the items that it is given, and the thread may be open as a chat too.
    turn.transcript.apply(structuredClone(notification));
    if (method === "turn/completed") turn.status = params.turn.status;
    this.touch(threadId);
  }

  serverEnded(): void {
    for (const [agentId, { turns }] of this.agents) {
      for (const turn of [...turns.values()].filter(isRunningHere)) {
        turn.transcript.abandon();
        turn.status = "interrupted";
        this.touch(agentId);
      }
    }
  }

  async watch(agentId: string, messageId: string, rows: number): Promise<void> {
    this.watches.set(messageId, { agentId, rows, stale: true });
    const agent = this.agent(agentId);
    if (agent.thread !== undefined) return;
    agent.thread = null;
    try {
      const { thread } = await this.request("thread/read", {
        threadId: agentId,
        includeTurns: true,
      });
      const stored = thread.turns.map((turn): [string, AgentTurn] => [
        turn.id,
        { transcript: new Transcript([turn]), status: turn.status, heard: false },
      ]);
      Object.assign(agent, { thread, turns: new Map([...stored, ...agent.turns]) });
    } catch (error) {
      agent.fault = messageOf(error);
    }
    this.touch(agentId);
  }

  /** The view is to show another transcript, whose rows will ask for what they need. */
  forget(): void {
    this.watches.clear();
    for (const [agentId, { turns }] of this.agents) {
      if (![...turns.values()].some(isRunningHere)) this.agents.delete(agentId);
    }
  }

  /** What has changed since the last call, by the id of the parent's message. */
  take(): Record<string, AgentWork> {
    const works: Record<string, AgentWork> = {};
    for (const [messageId, watch] of this.watches) {
      const agent = this.agent(watch.agentId);
      if (!watch.stale || !(agent.thread ?? agent.fault)) continue;
      watch.stale = false;
      works[messageId] = workOf(agent, messageId, watch.rows);
    }
    return works;
  }

  transcriptOf(turnId: string): Transcript | undefined {
    return [...this.agents.values()].find(({ turns }) => turns.has(turnId))?.turns.get(turnId)
      ?.transcript;
  }

  private agent(agentId: string): Agent {
    const agent = this.agents.get(agentId) ?? { turns: new Map<string, AgentTurn>() };
    this.agents.set(agentId, agent);
    return agent;
  }

  private touch(agentId: string): void {
    for (const watch of this.watches.values()) watch.stale ||= watch.agentId === agentId;
    this.changed();
  }
}

function isRunningHere({ heard, status }: AgentTurn): boolean {
  return heard && status === "inProgress";
}

/** What it did between that message and its next one. */
function workOf({ thread, fault, turns }: Agent, messageId: string, most: number): AgentWork {
  const about = {
    name: thread?.agentNickname ?? "Sub-agent",
    role: thread?.agentRole ?? null,
    cwd: thread?.cwd ?? "",
    fault: fault ?? null,
  };
  for (const { transcript, status } of turns.values()) {
    const part = transcript.after(messageId);
    if (!part) continue;
    const rows = part.indices.slice(-most).flatMap((index) => nested(transcript.rowAt(index)));
    const earlier = Math.max(0, part.indices.length - most);
    return { ...about, status: part.isLast ? status : "redirected", rows, earlier };
  }
  const isAtWork = [...turns.values()].some(({ status }) => status === "inProgress");
  return { ...about, status: isAtWork ? "inProgress" : "unread", rows: [], earlier: 0 };
}

/** Its commands are no terminals of the user's thread, so they cannot be ended from there. */
function nested(row: Row | undefined): Row[] {
  return row ? [row.kind === "command" ? { ...row, processId: null } : row] : [];
}
