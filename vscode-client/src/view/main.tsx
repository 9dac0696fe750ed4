// The chat view's page. It draws what the host sends and reports what the user does.

import "@vscode/codicons/dist/codicon.css";
import "./styles/base.css";
import "./styles/conversation.css";
import "./styles/prompts.css";
import "./styles/markdown.css";
import "./styles/composer.css";
import "./styles/jobs.css";
import "./styles/threadChanges.css";
import "./styles/parallel.css";

import { render } from "preact";
import { useEffect, useMemo, useReducer } from "preact/hooks";

import type { ChatState, DecisionKey, ExistingPaths, Row, Update } from "../shared/state";
import { AgentWorks } from "./agents";
import { Composer } from "./composer";
import { noteExisting } from "./existing";
import { Discarded } from "./files";
import { GoalPanel } from "./goal";
import { post } from "./host";
import { Jobs } from "./jobs";
import { Log } from "./log";
import { Roots } from "./parts";
import { decideInSight } from "./prompts";
import { dropRepeatedClick } from "./repeats";
import { Footer, Steps, Tabs } from "./status";
import { emptyPage, updated } from "./store";
import { ThreadChanges } from "./threadChanges";
import { Banners, Blank, Obstacle } from "./welcome";
import { WorktreePanel } from "./worktree";

function Main() {
  const [page, update] = useReducer(updated, emptyPage);
  useEffect(() => {
    window.addEventListener(
      "message",
      ({ data }: MessageEvent<Update | DecisionKey | ExistingPaths>) => {
        if (data.type === "decide") decideInSight(data.decision);
        else if (data.type === "existing") noteExisting(data.paths);
        else update(data);
      },
    );
    for (const type of ["focus", "blur"]) {
      window.addEventListener(type, () => post({ type: "focused", focused: type === "focus" }));
    }
    window.addEventListener("click", dropRepeatedClick, { capture: true });
    post({ type: "ready" });
    post({ type: "focused", focused: document.hasFocus() });
  }, []);
  const { state, rows } = page;
  const worktreePath = state?.worktree?.path;
  const worktreeRoots = useMemo(() => worktreePath && [worktreePath], [worktreePath]);
  if (!state) return null;
  const { chat, phase } = state;
  const blank = !rows.some((row) => row.turnId) && !chat?.turn && !chat?.outbox.length;
  if (
    !chat ||
    phase.name === "missing" ||
    phase.name === "noFolder" ||
    (state.needsModel && blank)
  ) {
    return (
      <div class="app">
        <Obstacle state={state} />
        <Banners state={state} />
      </div>
    );
  }
  const keyDown = ({ key, isComposing }: KeyboardEvent) => {
    if (key === "Escape" && !isComposing && chat.turn) post({ type: "run", command: "stop" });
  };
  return (
    <Roots.Provider value={worktreeRoots || state.roots}>
      <div class="app" onKeyDown={keyDown}>
        {(state.tabs.length > 1 || !blank) && <Tabs tabs={state.tabs} current={chat.threadId} />}
        {blank ? (
          <Blank state={state} notices={rows} />
        ) : (
          <AgentWorks.Provider value={page.agents}>
            <Discarded.Provider value={state.worktree?.summary === null}>
              <Log key={page.generation} chat={chat} rows={rows} />
            </Discarded.Provider>
          </AgentWorks.Provider>
        )}
        <Banners state={state} />
        <div class="panels">
          {state.worktree && (
            <WorktreePanel key={chat.threadId} worktree={state.worktree} busy={!!chat.turn} />
          )}
          {chat.goal && <GoalPanel goal={chat.goal} chat={chat} />}
          {chat.steps.length > 0 && <Steps steps={chat.steps} working={!!chat.turn} />}
          <Jobs chat={chat} />
          {!state.worktree && <ThreadChanges files={state.threadFiles} />}
        </div>
        <Composer
          page={page}
          state={state}
          chat={chat}
          setDraft={(draft) => update({ type: "draft", draft })}
        />
        {chat.away ? <div class="footer" /> : <Footer state={state} chat={chat} />}
        <div class="unseen-text" role="status">
          {announcement(chat, rows)}
        </div>
      </div>
    </Roots.Provider>
  );
}

/** For screen readers, which should hear an answer once it is whole, not as it streams. */
function announcement(chat: ChatState, rows: Row[]): string {
  if (chat.prompts.length > 0) return "Treadle is waiting for your answer, above the message box.";
  if (chat.turn) return "Treadle is working.";
  const last = rows.findLast((row) => row.kind === "message" || row.kind === "user");
  return last?.kind === "message" ? last.text : "";
}

render(<Main />, document.body);
