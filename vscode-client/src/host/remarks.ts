// What the user did to the files that the model should hear with a thread's next message.
// It is kept with the workspace, since the thread may be closed, or the window reloaded, before then.

import type { Memento } from "vscode";

export class Remarks {
  private readonly key: string;

  constructor(
    private readonly memory: Memento,
    threadId: string,
  ) {
    this.key = `remarks/${threadId}`;
  }

  get unheard(): string[] {
    return this.memory.get(this.key, []);
  }

  add(remark: string): void {
    void this.memory.update(this.key, [...new Set([...this.unheard, remark])]);
  }

  heard(remarks: string[]): void {
    const rest = this.unheard.filter((remark) => !remarks.includes(remark));
    void this.memory.update(this.key, rest.length ? rest : undefined);
  }
}
