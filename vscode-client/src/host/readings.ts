// What the server last reported of a thread, apart from its conversation: tokens, cost, jobs and ports.

import type { ChatState } from "../shared/state";
import type { Notification } from "./connection";
import { scriptOf } from "./present";

export type Readings = Pick<ChatState, "usage" | "cost" | "jobs" | "ports">;

export const NO_READINGS: Readings = { usage: null, cost: null, jobs: [], ports: [] };

export function readingsAfter(readings: Readings, { method, params }: Notification): Readings {
  switch (method) {
    case "thread/tokenUsage/updated":
      return { ...readings, usage: params.tokenUsage, cost: params.treadle ?? null };
    case "treadle/jobs/changed": {
      const jobs = params.running.map((job) => ({ ...job, command: scriptOf(job.command) }));
      return { ...readings, jobs };
    }
    case "treadle/ports/changed":
      return { ...readings, ports: params.open };
    case "thread/closed":
      return { ...readings, jobs: [], ports: [] };
    default:
      return readings;
  }
}
