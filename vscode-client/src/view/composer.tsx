// Where a message is written: its text, chips and completions.

import type { TargetedKeyboardEvent } from "preact";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

import type { ChatState, Chip, DraftText, Suggestion, ViewState } from "../shared/state";
import { post, runner } from "./host";
import { attachImages } from "./images";
import { Button, ChipView, Icon, IconButton } from "./parts";
import { ModelPickers } from "./status";
import type { Page } from "./store";

interface Props {
  page: Page;
  state: ViewState;
  chat: ChatState;
  setDraft: (draft: DraftText) => void;
}

export function Composer({ page, state, chat, setDraft }: Props) {
  const { draft, chips } = page;
  const { text } = draft;
  const box = useRef<HTMLTextAreaElement>(null);
  const write = (next: string, caret: number) => {
    const written = { ...draft, text: next };
    setDraft(written);
    post({ type: "type", draft: written });
    menu.setCaret(caret);
    if (box.current && box.current.value !== next) overwrite(box.current, next, caret);
  };
  const menu = useCompletions(page, write);
  useSteadyCaret(box, draft);
  const sendable = state.phase.name === "ready" && (text.trim() !== "" || chips.length > 0);
  const send = (queue: boolean) => {
    if (!sendable) return;
    write("", 0);
    post({ type: "send", text: text.trim(), queue });
    box.current?.focus();
  };
  const keyDown = (event: TargetedKeyboardEvent<HTMLTextAreaElement>) => {
    if (event.isComposing) return;
    const last = page.rows.findLast((row) => row.kind === "user");
    if (menu.handle(event)) event.stopPropagation();
    else if (event.key === "Enter" && !event.shiftKey) send(event.altKey);
    else if (event.key === "ArrowUp" && !text && last) write(last.text, last.text.length);
    else return;
    event.preventDefault();
  };
  useEffect(() => {
    if (page.focusRequests > 0) box.current?.focus();
  }, [page.focusRequests]);

  return (
    <div class="composer" onDragOver={(event) => event.preventDefault()} onDrop={dropped}>
      {menu.items.length > 0 && <Menu {...menu} />}
      <Chips chips={chips} editor={state.editor} />
      <textarea
        ref={box}
        dir="auto"
        value={text}
        aria-label="Message"
        aria-autocomplete="list"
        aria-controls="suggestions"
        aria-activedescendant={menu.items.length ? `suggestion-${menu.active}` : undefined}
        placeholder={placeholder(chat)}
        onInput={({ currentTarget }) => write(currentTarget.value, currentTarget.selectionStart)}
        onKeyUp={({ currentTarget }) => menu.setCaret(currentTarget.selectionStart)}
        onClick={({ currentTarget }) => menu.setCaret(currentTarget.selectionStart)}
        onKeyDown={keyDown}
        onPaste={(event) => attachImages(event.clipboardData?.files)}
      />
      <Toolbar
        chat={chat}
        offersEfforts={state.offersEfforts}
        mention={() => startMention(text, write)}
        send={sendable ? () => send(false) : null}
      />
    </div>
  );
}

function Toolbar({
  chat,
  offersEfforts,
  mention,
  send,
}: {
  chat: ChatState;
  offersEfforts: boolean;
  mention: () => void;
  send: (() => void) | null;
}) {
  return (
    <div class="toolbar">
      <IconButton icon="mention" label="Add context" onClick={mention} />
      <ImageButton />
      {!chat.away && <ModelPickers settings={chat.settings} offersEfforts={offersEfforts} />}
      <span class="spacer" />
      {chat.turn && (
        <Button title="Stop (Escape)" onClick={runner("stop")}>
          <Icon name="stop-circle" /> Stop
        </Button>
      )}
      {(!chat.turn || send) && (
        <span class="send">
          <IconButton icon="arrow-up" label="Send" disabled={!send} onClick={() => send?.()} />
        </span>
      )}
    </div>
  );
}

type Write = (text: string, caret: number) => void;

function placeholder({ turn, settings }: ChatState): string {
  if (turn) return "Steer it, or queue with Alt+Enter";
  return settings.planning ? "Describe what to plan" : "Ask, @ for files, / for commands";
}

function overwrite(box: HTMLTextAreaElement, text: string, caret: number): void {
  box.value = text;
  box.setSelectionRange(caret, caret);
  box.focus();
}

/** Text that is put back in front leaves the caret where it was in the user's own. */
function useSteadyCaret(box: { current: HTMLTextAreaElement | null }, draft: DraftText): void {
  const { key, returns } = draft;
  const shown = useRef(key);
  // Read before the box gets its new text.
  const fromEnd = useMemo(() => {
    const { value = "", selectionStart = 0, selectionEnd = 0 } = box.current ?? {};
    return { start: value.length - selectionStart, end: value.length - selectionEnd };
  }, [key, returns]);
  useLayoutEffect(() => {
    const length = box.current?.value.length ?? 0;
    if (shown.current === key)
      box.current?.setSelectionRange(length - fromEnd.start, length - fromEnd.end);
    shown.current = key;
  }, [fromEnd]);
}

function startMention(text: string, write: Write): void {
  const next = /\S$/.test(text) ? `${text} @` : `${text}@`;
  write(next, next.length);
}

function dropped(event: DragEvent): void {
  event.preventDefault();
  attachImages(event.dataTransfer?.files);
}

function useCompletions({ draft: { text }, suggestions }: Page, write: Write) {
  const [caret, setCaret] = useState(0);
  const [active, setActive] = useState(0);
  const [dismissed, setDismissed] = useState(false);
  const word = /(?:^\/[\w-]*|(?<=^|\s)(?:@\S*|\$[\w-]*))$/.exec(text.slice(0, caret))?.[0] ?? "";
  useLayoutEffect(() => {
    if (word) post({ type: "suggest", word });
    setActive(0);
    setDismissed(false);
  }, [word]);
  // The last list stays up while the next is fetched, but only a fresh one can be chosen by key.
  const related = word && (word.startsWith(suggestions.word) || suggestions.word.startsWith(word));
  const items = related && suggestions.word && !dismissed ? suggestions.items : [];
  const choose = ({ insert, action }: Suggestion) => {
    const before = text.slice(0, caret - word.length) + insert;
    write(before + text.slice(caret), before.length);
    if (action) post(action);
  };
  const handle = ({ key, shiftKey }: KeyboardEvent): boolean => {
    const item = items[active];
    if (!item) return false;
    if (key === "ArrowDown") setActive((active + 1) % items.length);
    else if (key === "ArrowUp") setActive((active + items.length - 1) % items.length);
    else if (key === "Escape") setDismissed(true);
    else if ((key !== "Enter" && key !== "Tab") || shiftKey) return false;
    else if (suggestions.word === word) choose(item);
    // A command typed in full needs no list.
    else return !word.startsWith("/");
    return true;
  };
  return { items, active, choose, handle, setCaret };
}

function Menu({ items, active, choose }: ReturnType<typeof useCompletions>) {
  useEffect(() => {
    document.getElementById(`suggestion-${active}`)?.scrollIntoView({ block: "nearest" });
  }, [active]);
  return (
    <ul class="menu" id="suggestions" role="listbox" aria-label="Suggestions">
      {items.map((item, index) => (
        <li
          key={index}
          id={`suggestion-${index}`}
          role="option"
          aria-selected={index === active}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => choose(item)}
        >
          {item.icon && <Icon name={item.icon} />}
          <span class="name">{item.label}</span>
          <span class="clip muted">{item.detail}</span>
        </li>
      ))}
    </ul>
  );
}

function Chips({ chips, editor }: { chips: Chip[]; editor: ViewState["editor"] }) {
  if (!editor && chips.length === 0) return null;
  return (
    <div class="chips">
      {editor && (
        <ChipView chip={editor.chip} look={editor.included ? "following" : "following excluded"}>
          <IconButton
            icon={editor.included ? "eye" : "eye-closed"}
            label={editor.included ? "Leave out the active editor" : "Include the active editor"}
            onClick={() => post({ type: "toggleEditor" })}
          />
        </ChipView>
      )}
      {chips.map((chip, index) => (
        <ChipView key={index} chip={chip}>
          <IconButton
            icon="close"
            label={`Remove ${chip.label}`}
            onClick={() => post({ type: "detach", index })}
          />
        </ChipView>
      ))}
    </div>
  );
}

function ImageButton() {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <IconButton icon="attach" label="Add an image" onClick={() => input.current?.click()} />
      <input
        ref={input}
        type="file"
        accept="image/*"
        multiple
        hidden
        onChange={({ currentTarget }) => {
          attachImages(currentTarget.files);
          currentTarget.value = "";
        }}
      />
    </>
  );
}
