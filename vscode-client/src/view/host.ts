// The page's one way to reach the extension host.

import type { CommandName } from "../shared/commands";
import type { Action } from "../shared/state";

declare function acquireVsCodeApi(): { postMessage(action: Action): void };

const api = acquireVsCodeApi();

export function post(action: Action): void {
  api.postMessage(action);
}

export function runner(command: CommandName): () => void {
  return () => post({ type: "run", command });
}
