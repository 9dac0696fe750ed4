// The scrolling transcript. It draws only the newest rows until the user scrolls back, and follows
// the stream only while the user is at its end.

import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { ChatState, Row } from "../shared/state";
import { duration } from "../shared/words";
import { post } from "./host";
import { Button, Icon, IconButton, Spinner } from "./parts";
import { PromptView } from "./prompts";
import { RowView } from "./rows";

const WINDOW = 100;
const NEAR_PX = 24;
const SILENCE_MS = 15_000;

export function Log({ chat, rows }: { chat: ChatState; rows: Row[] }) {
  const scroller = useRef<HTMLDivElement>(null);
  // The first row drawn while the user reads back. Null while following the end.
  const [held, setHeld] = useState<number | null>(null);
  const first = held ?? Math.max(0, rows.length - WINDOW);
  useFollowing(scroller, held === null, first, setHeld);
  // A message just sent, or a new question, must be seen.
  const [sent, asked] = [chat.outbox.at(-1)?.id, chat.prompts[0]?.key];
  useEffect(() => {
    if (sent ?? asked) setHeld(null);
  }, [sent, asked]);

  return (
    <div class="log-frame">
      <div
        class="log"
        ref={scroller}
        role="log"
        aria-label="Conversation"
        aria-live="off"
        tabIndex={0}
      >
        <div class="rows">
          {first > 0 && (
            <Button look="quiet" onClick={() => setHeld(Math.max(0, first - WINDOW))}>
              Show earlier
            </Button>
          )}
          <Rows chat={chat} rows={rows} first={first} />
        </div>
      </div>
      {held !== null && (
        <div class="to-end">
          <IconButton icon="arrow-down" label="Go to the end" onClick={() => setHeld(null)} />
        </div>
      )}
    </div>
  );
}

function Rows({ chat, rows, first }: { chat: ChatState; rows: Row[]; first: number }) {
  const about = chat.prompts.map((prompt) =>
    "itemId" in prompt
      ? rows.findLast((row) => row.live && row.itemId === prompt.itemId)
      : undefined,
  );
  // One at a time, or a later one would push its buttons under a click meant for the first.
  const [prompt, ...others] = chat.prompts;
  const resting = !chat.turn && chat.outbox.length === 0;
  const lastTurn = rows.findLast((row) => row.turnId)?.turnId;
  return (
    <>
      {rows
        .slice(first)
        .map((row) =>
          about.includes(row) || isSubAgents(row) ? null : (
            <RowView key={row.index} row={row} latest={resting && row.turnId === lastTurn} />
          ),
        )}
      {prompt && (
        <PromptView
          key={prompt.key}
          prompt={prompt}
          about={about[0]}
          others={others.length}
          cwd={chat.settings.cwd}
        />
      )}
      {chat.turn && !prompt && <Activity turn={chat.turn} hooks={chat.hooks} rows={rows} />}
      {chat.outbox.map((entry) => (
        <Unseen key={entry.id} entry={entry} steering={!!chat.turn} />
      ))}
    </>
  );
}

/** The server copies a sub-agent's item here to ask about it. It is shown under its sub-agent. */
function isSubAgents({ itemId }: Row): boolean {
  return /^[\da-f-]{36}:/.test(itemId ?? "");
}

function useFollowing(
  scroller: { current: HTMLDivElement | null },
  following: boolean,
  first: number,
  hold: (first: number | null) => void,
): void {
  const seen = useRef({ top: 0, height: 0, first });
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element) return;
    const remember = () =>
      (seen.current = { top: element.scrollTop, height: element.scrollHeight, first });
    const follow = () => {
      if (following) element.scrollTop = element.scrollHeight;
      remember();
    };
    // Earlier rows appear above what is being read, without moving it.
    if (first < seen.current.first)
      element.scrollTop = seen.current.top + element.scrollHeight - seen.current.height;
    follow();
    const scrolled = () => {
      const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_PX;
      const movedUp = element.scrollTop < seen.current.top;
      remember();
      if (atEnd) hold(null);
      else if (movedUp)
        hold(element.scrollTop < element.clientHeight ? Math.max(0, first - WINDOW) : first);
    };
    const sizes = new ResizeObserver(follow);
    for (const each of [element, ...element.children]) sizes.observe(each);
    element.addEventListener("scroll", scrolled);
    return () => {
      sizes.disconnect();
      element.removeEventListener("scroll", scrolled);
    };
  }, [scroller, following, first, hold]);
}

function Activity(props: { turn: NonNullable<ChatState["turn"]>; hooks: string[]; rows: Row[] }) {
  const { turn, hooks, rows } = props;
  const [heard, setHeard] = useState({ rows, atMs: Date.now() });
  if (heard.rows !== rows) setHeard({ rows, atMs: Date.now() });
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const [retry, ...cause] = turn.retry?.split("\n") ?? [];
  const silenceMs = Date.now() - heard.atMs;
  const lastRow = rows.findLast((row) => row.itemId && !isSubAgents(row));
  const toolRuns = hooks.length > 0 || (lastRow?.live && "outcome" in lastRow);
  if (!retry && !toolRuns && silenceMs > SILENCE_MS) {
    cause.push(`Nothing from the model for ${duration(silenceMs)}.`);
  }
  return (
    <div class="row activity">
      <div class="line">
        {retry ? <Icon name="sync" spin /> : <Spinner />}
        <span>{turn.stopping ? "Stopping" : (retry ?? "Working")}</span>
        <span class="elapsed">· {duration(Math.max(0, Date.now() - turn.startedAtMs))}</span>
      </div>
      {hooks.length > 0 && <div class="cause hooks">{hooks.join(" · ")}</div>}
      {cause.length > 0 && <div class="cause">{cause.join("\n")}</div>}
    </div>
  );
}

function Unseen({ entry, steering }: { entry: ChatState["outbox"][number]; steering: boolean }) {
  const { id, text, queued } = entry;
  return (
    <div class="row user unseen">
      <div class="text">{text}</div>
      {(queued || steering) && (
        <div class="line muted">
          <span class="spacer">
            {queued ? "Queued until this turn ends" : "The model reads this at its next step"}
          </span>
          {queued && (
            <IconButton
              icon="edit"
              label="Take back to edit"
              onClick={() => post({ type: "unqueue", id })}
            />
          )}
        </div>
      )}
    </div>
  );
}
