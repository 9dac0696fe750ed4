// What the view shows when there is no conversation to show: first run, failures and a new thread.

import type { ComponentChildren } from "preact";

import type { Away, Row, ViewState } from "../shared/state";
import { age, configPlace, count, folderName } from "../shared/words";
import { McpNotice, OpenConfig } from "./faults";
import { AskHook } from "./hooks";
import { post, runner } from "./host";
import { Markdown } from "./markdown";
import { Button, Icon, IconButton, Spinner } from "./parts";
import { RowView } from "./rows";

const INSTALL = `The extension runs the \`treadle\` program, which needs Python 3.11 or later, on Linux, macOS or WSL. Install it on the machine that has your files, from a checkout of Treadle:

\`\`\`sh
pipx install .
\`\`\``;

function Screen({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <main class="screen">
      <h1>{title}</h1>
      {children}
    </main>
  );
}

/** The screen for a window that cannot chat yet. */
export function Obstacle({ state: { phase, needsModel } }: { state: ViewState }) {
  if (phase.name === "starting") {
    return (
      <div class="screen centred muted" role="status">
        <Spinner /> Starting Treadle
      </div>
    );
  }
  if (phase.name === "noFolder") {
    return (
      <Screen title="Open a folder">
        <p>Treadle works on the files of a workspace.</p>
        <Button look="primary" onClick={runner("openFolder")}>
          Open Folder
        </Button>
      </Screen>
    );
  }
  if (phase.name === "missing") {
    return (
      <Screen title="Install Treadle">
        <Markdown text={INSTALL} />
        <Button look="primary" onClick={runner("restart")}>
          Look Again
        </Button>
        <Button onClick={runner("locateExecutable")}>Locate the Executable…</Button>
        <p class="muted">{phase.reason}</p>
      </Screen>
    );
  }
  return needsModel ? <ChooseModel /> : <div class="screen" />;
}

function ChooseModel() {
  return (
    <Screen title="Choose a model">
      <p>Treadle reads, edits and runs your code with the model that you give it.</p>
      <Button look="primary" onClick={runner("useChatGpt")}>
        Sign in with ChatGPT
      </Button>
      <Button onClick={runner("useApiKey")}>Use an API Key</Button>
      <Button onClick={runner("useLocalModel")}>Use a Local Model or an Address</Button>
      <p class="muted">
        A key from OpenAI, Anthropic, Gemini, OpenRouter and others, or a server such as Ollama, LM
        Studio, llama.cpp or vLLM.
      </p>
    </Screen>
  );
}

export function Blank({ state, notices }: { state: ViewState; notices: Row[] }) {
  return (
    <main class="screen blank">
      {notices.map((row) => (
        <RowView key={row.index} row={row} latest />
      ))}
      <div class="greeting">
        <h1>What shall we work on?</h1>
        {state.worktree ? (
          <p class="muted">This thread works in a copy of your checkout, until you apply it.</p>
        ) : (
          <>
            <p class="muted">You can review each change hunk by hunk, and undo any turn.</p>
            <Button look="quiet" onClick={runner("newWorktree")}>
              Work in a worktree instead
            </Button>
            {state.worktreesWithWork > 0 && (
              <Button look="quiet" onClick={runner("worktrees")}>
                Work waits in {count(state.worktreesWithWork, "worktree")}
              </Button>
            )}
          </>
        )}
      </div>
      {state.recent.length > 0 && (
        <nav class="recent" aria-label="Recent threads">
          <div class="line muted">
            <span class="spacer">Recent</span>
            <Button look="quiet" onClick={runner("history")}>
              Show all
            </Button>
          </div>
          {state.recent.map(({ threadId, title, updatedAt }) => (
            <button
              key={threadId}
              type="button"
              class="line"
              onClick={() => post({ type: "openThread", threadId })}
            >
              <span class="clip spacer">{title}</span>
              <span class="muted">{age(updatedAt)}</span>
            </button>
          ))}
        </nav>
      )}
    </main>
  );
}

export function Banners({
  state: { phase, warnings, mcpFaults, askTrust, askHook, roots, needsModel, chat },
}: {
  state: ViewState;
}) {
  const stopped = phase.name === "crashed" || phase.name === "failed";
  const others = warnings.filter((warning) => !stopped || !warning.includes(phase.reason));
  return (
    <div class="banners">
      {stopped && <Stopped reason={phase.reason} resumable={phase.name === "crashed"} />}
      {phase.name === "starting" && chat && (
        <div class="line muted" role="status">
          <Spinner /> Restarting Treadle
        </div>
      )}
      {chat?.away && phase.name === "ready" && (
        <AwayNotice threadId={chat.threadId} away={chat.away} />
      )}
      {others.map((warning) => (
        <div key={warning} class="notice warning" role="note">
          <Icon name="warning" />
          <div class="body">
            <div>{warning}</div>
            <OpenConfig message={warning} />
          </div>
          <IconButton
            icon="close"
            label="Dismiss"
            onClick={() => post({ type: "dismiss", warning })}
          />
        </div>
      ))}
      {mcpFaults.map((fault) => (
        <McpNotice key={fault.name} {...fault} />
      ))}
      {askTrust && phase.name === "ready" && !needsModel && (
        <AskTrust {...askTrust} roots={roots} />
      )}
      {askHook && phase.name === "ready" && !needsModel && (
        <AskHook key={askHook.key + askHook.hash} hook={askHook} roots={roots} />
      )}
    </div>
  );
}

function Stopped({ reason, resumable }: { reason: string; resumable: boolean }) {
  return (
    <div class="notice error" role="alert">
      <Icon name="error" />
      <div class="body">
        <div>
          {resumable
            ? "The Treadle server stopped. A restart resumes this thread."
            : "Treadle could not start."}
        </div>
        <div class="muted reason">{reason}</div>
        <OpenConfig message={reason} />
        <div class="buttons">
          <Button look="primary" onClick={runner("restart")}>
            Restart
          </Button>
          <Button onClick={runner("showLog")}>Show Log</Button>
          {!resumable && !configPlace(reason) && (
            <Button onClick={runner("setUpModel")}>Set Up a Model</Button>
          )}
        </div>
      </div>
    </div>
  );
}

const AWAY: Record<Away, string> = {
  elsewhere:
    "This thread was opened in another window or terminal. " +
    "Your next message brings it back, with whatever was added there.",
  unresumed: "This thread is not resumed yet. Your next message tries again.",
};

function AwayNotice({ threadId, away }: { threadId: string; away: Away }) {
  return (
    <div class="notice info" role="status">
      <Icon name="info" />
      <div class="body">
        <div>{AWAY[away]}</div>
        <div class="buttons">
          <Button onClick={() => post({ type: "openThread", threadId })}>Continue Here</Button>
        </div>
      </div>
    </div>
  );
}

function AskTrust({
  folder,
  about,
  roots,
}: NonNullable<ViewState["askTrust"]> & { roots: string[] }) {
  const name = <strong title={folder}>{folderName(folder, roots)}</strong>;
  return (
    <div class="notice info" role="note">
      <Icon name="workspace-trusted" />
      <div class="body">
        {about === "project" ? (
          <div>
            Trust {name}? Treadle then runs language servers on it, and follows its links to
            instructions elsewhere. In the terminal and other editors too, it edits and runs
            sandboxed commands here without asking.
          </div>
        ) : (
          <div>{name} has Treadle settings that you have not accepted. They do not count yet.</div>
        )}
        <div class="buttons">
          <Button onClick={() => post({ type: "trust", trusted: true })}>
            {about === "project" ? "Trust" : "Review"}
          </Button>
          <Button look="quiet" onClick={() => post({ type: "trust", trusted: false })}>
            No thanks
          </Button>
        </div>
      </div>
    </div>
  );
}
