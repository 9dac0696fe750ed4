// JSON-RPC with one server process, a message to a line. It knows no feature.
// Every request settles, and every question from the server is answered or withdrawn.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";

import type { ClientRequests, ServerNotifications, ServerRequests } from "../shared/wire";
import { messageOf } from "../shared/words";

export type Notification = {
  [M in keyof ServerNotifications]: { method: M; params: ServerNotifications[M] };
}[keyof ServerNotifications];

/** `withdrawn` is aborted when the server no longer wants the answer. */
export type Responders = {
  [M in keyof ServerRequests]?: (
    params: ServerRequests[M]["params"],
    withdrawn: AbortSignal,
  ) => Promise<ServerRequests[M]["response"]>;
};

export interface Peer {
  responders: Responders;
  notified(notification: Notification): void;
  log(line: string): void;
  /** The process ended without having been asked to. */
  lost(reason: string): void;
}

type Id = number | string;

interface Message {
  id?: Id;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { code: number; message: string };
}

const STDERR_KEPT = 2000;
const EXIT_GRACE_MS = 3000;

export class Connection {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly awaited = new Map<Id, (reply: Message) => void>();
  private readonly questions = new Map<Id, AbortController>();
  private readonly ended: Promise<void>;
  private nextId = 0;
  private stderr = "";
  private open = true;

  constructor(
    executable: string,
    args: string[],
    private readonly peer: Peer,
  ) {
    // Not in the workspace, so that nothing there can affect how the server starts.
    this.child = spawn(executable, args, { cwd: homedir() });
    this.child.stdin.on("error", (error) => peer.log(error.message));
    createInterface(this.child.stderr).on("line", (line) => {
      this.stderr = `${this.stderr}\n${line}`.slice(-STDERR_KEPT);
      peer.log(line);
    });
    this.ended = this.serve();
  }

  request<M extends keyof ClientRequests>(
    method: M,
    params: ClientRequests[M]["params"],
  ): Promise<ClientRequests[M]["response"]> {
    if (!this.open) return Promise.reject(new Error("The Treadle server is not running."));
    const id = this.nextId++;
    this.write({ id, method, params });
    return new Promise((resolve, reject) => {
      this.awaited.set(id, ({ result, error }) => {
        if (error) reject(new Error(error.message));
        else resolve(result as ClientRequests[M]["response"]);
      });
    });
  }

  notify(method: "initialized"): void {
    this.write({ method });
  }

  /** End of input asks the server to save and leave. */
  async close(): Promise<void> {
    this.open = false;
    this.child.stdin.end();
    const timer = setTimeout(() => this.child.kill("SIGKILL"), EXIT_GRACE_MS);
    await this.ended;
    clearTimeout(timer);
  }

  private async serve(): Promise<void> {
    const exit = new Promise<string>((resolve) => {
      this.child.on("error", (error) => resolve(`It could not be started: ${error.message}`));
      this.child.on("close", (code, signal) => {
        resolve(signal ? `It was ended by ${signal}.` : `It exited with status ${code ?? "?"}.`);
      });
    });
    for await (const line of createInterface(this.child.stdout)) {
      try {
        await this.receive(JSON.parse(line) as Message);
      } catch (error) {
        this.peer.log(`Could not handle a line from the server: ${messageOf(error)}`);
      }
    }
    const reason = `${await exit}${this.stderr}`;
    const expected = !this.open;
    this.open = false;
    if (!expected) this.peer.lost(reason);
    for (const question of this.questions.values()) question.abort();
    const error = { code: -32603, message: "The Treadle server stopped." };
    for (const settle of this.awaited.values()) settle({ error });
  }

  private async receive(message: Message): Promise<void> {
    if (!this.open) return;
    const { id, method } = message;
    if (id === undefined) {
      const notification = message as Notification;
      if (notification.method === "serverRequest/resolved") {
        this.questions.get(notification.params.requestId)?.abort();
      }
      this.peer.notified(notification);
    } else if (method === undefined) {
      this.awaited.get(id)?.(message);
      this.awaited.delete(id);
      // Whoever awaited the reply acts on it before the notifications that follow it arrive.
      await setImmediate();
    } else {
      void this.respond(id, method, message.params);
    }
  }

  private async respond(id: Id, method: string, params: unknown): Promise<void> {
    const responder = this.peer.responders[method as keyof Responders];
    if (!responder) {
      this.write({ id, error: { code: -32601, message: `This client does not serve ${method}.` } });
      return;
    }
    const question = new AbortController();
    this.questions.set(id, question);
    let reply: Message;
    try {
      reply = { id, result: await responder(params as never, question.signal) };
    } catch (error) {
      reply = { id, error: { code: -32603, message: messageOf(error) } };
    }
    this.questions.delete(id);
    if (!question.signal.aborted) this.write(reply);
  }

  private write(message: Message): void {
    if (this.open) this.child.stdin.write(`${JSON.stringify(message)}\n`);
  }
}
