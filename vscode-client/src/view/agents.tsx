// A sub-agent in its parent's transcript. Folded, it shows its latest step; open, all that it did.

import { type ComponentChildren, createContext } from "preact";
import { useContext, useEffect, useMemo, useState } from "preact/hooks";

import type { AgentRow, AgentWork, Row } from "../shared/state";
import { isInside } from "../shared/words";
import { post } from "./host";
import { Button, Disclosure, Icon, Roots, Spinner } from "./parts";

const ROWS_AT_ONCE = 30;

const STANDINGS: Record<AgentWork["status"], { icon: string; words: string }> = {
  inProgress: { icon: "", words: "working" },
  completed: { icon: "pass", words: "done" },
  failed: { icon: "error", words: "failed" },
  interrupted: { icon: "stop-circle", words: "stopped" },
  redirected: { icon: "arrow-down", words: "goes on below" },
  unread: { icon: "circle-slash", words: "did not get it" },
};

/** By the id of the parent's message. */
export const AgentWorks = createContext<Record<string, AgentWork>>({});

export function SubAgent(props: { row: AgentRow; draw: (row: Row) => ComponentChildren }) {
  const { agentId, messageId, task } = props.row;
  const [shown, setShown] = useState(0);
  useEffect(
    () => post({ type: "watchAgent", agentId, messageId, rows: shown || 1 }),
    [agentId, messageId, shown],
  );
  const work = useContext(AgentWorks)[messageId];
  const roots = useRootsFor(work?.cwd);
  const name = work?.name ?? "Sub-agent";
  const standing =
    work && !work.fault ? STANDINGS[work.status] : { icon: "organization", words: "" };
  const open = shown > 0;
  return (
    <section
      class={`row step boxed agent ${work?.status ?? ""}${open ? " open" : ""}`}
      aria-label={`Sub-agent ${name}`}
    >
      <div class="head">
        <Disclosure open={open} onToggle={() => setShown(open ? 0 : ROWS_AT_ONCE)}>
          {standing.icon ? <Icon name={standing.icon} /> : <Spinner />}
          <span class="title">{name}</span>
          <span class="clip spacer">{work?.role ?? "sub-agent"}</span>
          <span class="verdict">{standing.words}</span>
        </Disclosure>
      </div>
      <div class="task">{task}</div>
      {work?.fault && <div class="task">Its work cannot be shown: {work.fault}</div>}
      {work && work.rows.length > 0 && (
        <div class="work">
          {open && work.earlier > 0 && (
            <Button look="quiet" onClick={() => setShown(shown + ROWS_AT_ONCE)}>
              Show earlier steps
            </Button>
          )}
          <Roots.Provider value={roots}>{work.rows.map(props.draw)}</Roots.Provider>
        </div>
      )}
    </section>
  );
}

/** One with a worktree of its own names its files from there. */
function useRootsFor(cwd: string | undefined): readonly string[] {
  const roots = useContext(Roots);
  return useMemo(
    () => (!cwd || roots.some((root) => isInside(cwd, root)) ? roots : [cwd]),
    [cwd, roots],
  );
}
