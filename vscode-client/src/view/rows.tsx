// One row of the transcript: messages, reasoning, commands, tool calls and notices.

import type { ComponentChildren } from "preact";
import { memo } from "preact/compat";
import { useState } from "preact/hooks";

import type { AnsweredQuestion } from "../shared/wire";
import type { CommandRow, Notice, Outcome, Row, ToolRow } from "../shared/state";
import { duration } from "../shared/words";
import { SubAgent } from "./agents";
import { OpenConfig } from "./faults";
import { ChangeList, PatchedFiles } from "./files";
import { post, runner } from "./host";
import { Code, Markdown } from "./markdown";
import { Button, ChipView, CopyButton, Disclosure, Icon, IconButton, Spinner } from "./parts";

const OUTPUT_LINES_FOLDED = 4;

interface Props {
  row: Row;
  /** Whether this row ends a thread at rest, and so may offer a next step. */
  latest: boolean;
}

export const RowView = memo(function RowView({ row, latest }: Props) {
  switch (row.kind) {
    case "user":
      return <UserMessage row={row} />;
    case "message":
      return <AgentMessage text={row.text} live={row.live} />;
    case "plan":
      return <ProposedPlan text={row.text} latest={latest} />;
    case "reasoning":
      return row.text ? <Reasoning text={row.text} live={row.live} /> : null;
    case "abandoned":
      return row.text ? <Abandoned text={row.text} /> : null;
    case "answers":
      return <Answers questions={row.questions} />;
    case "command":
      return <Command row={row} />;
    case "tool":
      return <Tool row={row} />;
    case "agent":
      return <SubAgent row={row} draw={nestedRow} />;
    case "patch":
      return <PatchedFiles row={row} />;
    case "changes":
      return <ChangeList row={row} />;
    case "notice":
      return <NoticeView notice={row} latest={latest} />;
    case "divider":
      return (
        <div class="row divider">
          {row.live ? <Spinner /> : <Icon name={row.icon} />}
          <span class="clip">{row.text}</span>
        </div>
      );
  }
});

function nestedRow(row: Row): ComponentChildren {
  return <RowView key={row.index} row={row} latest={false} />;
}

function UserMessage({ row }: { row: Row & { kind: "user" } }) {
  const { turnId } = row;
  return (
    <article class="row user" aria-label="You">
      {row.text && <div class="text">{row.text}</div>}
      {row.chips.length > 0 && (
        <div class="chips">
          {row.chips.map((chip, index) => (
            <ChipView key={index} chip={chip} />
          ))}
        </div>
      )}
      {row.opensTurn && (
        <div class="hover-actions">
          <IconButton
            icon="repo-forked"
            label="Edit in a fork"
            onClick={() => post({ type: "forkAt", turnId })}
          />
          <IconButton
            icon="history"
            label="Rewind to here"
            onClick={() => post({ type: "rewindTo", turnId })}
          />
        </div>
      )}
    </article>
  );
}

function AgentMessage({ text, live }: { text: string; live: boolean }) {
  if (!text) return null;
  return (
    <article class="row message" aria-label="Treadle" aria-busy={live}>
      <Markdown text={text} />
      {!live && (
        <div class="hover-actions">
          <CopyButton text={text} label="Copy message" />
        </div>
      )}
    </article>
  );
}

function ProposedPlan({ text, latest }: { text: string; latest: boolean }) {
  return (
    <article class="row card proposed-plan" aria-label="Proposed plan">
      <h2 class="card-title">
        <Icon name="list-ordered" /> Proposed plan
      </h2>
      <Markdown text={text} />
      {latest && (
        <div class="buttons">
          <Button look="primary" onClick={runner("implementPlan")}>
            Implement
          </Button>
          <span class="muted">or reply to change it</span>
        </div>
      )}
    </article>
  );
}

function Reasoning({ text, live }: { text: string; live: boolean }) {
  const [open, setOpen] = useState(false);
  const heading = [...text.matchAll(/^\*\*(.+)\*\*$/gm)].at(-1)?.[1];
  return (
    <div class="row step reasoning">
      <Disclosure open={open} onToggle={() => setOpen(!open)}>
        {live ? <Spinner /> : <Icon name="lightbulb" />}
        <span class="clip">{heading ?? (live ? "Thinking" : "Thought")}</span>
      </Disclosure>
      {open && (
        <Markdown
          text={text.startsWith(`**${heading ?? ""}**\n`) ? text.replace(/.*/, "") : text}
        />
      )}
    </div>
  );
}

function Abandoned({ text }: { text: string }) {
  const [open, setOpen] = useState(false);
  return (
    <div class="row step reasoning abandoned">
      <Disclosure open={open} onToggle={() => setOpen(!open)}>
        <Icon name="debug-disconnect" />
        <span class="clip">An attempt that broke off</span>
      </Disclosure>
      {open && <Markdown text={text} />}
    </div>
  );
}

function Answers({ questions }: { questions: AnsweredQuestion[] }) {
  return (
    <article class="row user answers" aria-label="Your answers">
      {questions.map(({ question, answers }, index) => (
        <div key={index}>
          <div class="text muted">{question}</div>
          <div class="text">{answers.join("\n") || "No answer"}</div>
        </div>
      ))}
    </article>
  );
}

function Command({ row }: { row: Row & CommandRow }) {
  const [open, setOpen] = useState(false);
  const { outcome, processId, turnId, index } = row;
  const quiet = row.summary !== null && (outcome === "completed" || outcome === "inProgress");
  if (quiet && !open) {
    return (
      <div class="row step command">
        <Disclosure open={false} onToggle={() => setOpen(true)}>
          {row.live ? <Spinner /> : <Icon name="search" />}
          <span class="clip">{row.summary}</span>
        </Disclosure>
      </div>
    );
  }
  const lines = row.output.split("\n").filter((line) => line.trim());
  return (
    <div class={`row step command boxed ${outcome}${open ? " open" : ""}`}>
      <div class="head">
        <Disclosure open={open} onToggle={() => setOpen(!open)}>
          <OutcomeIcon outcome={outcome} icon="terminal" />
          <span class="script clip">
            <Code code={row.command} language="bash" />
          </span>
          <span class="verdict">{verdict(row)}</span>
        </Disclosure>
        {row.live && processId && (
          <IconButton
            icon="stop-circle"
            label="End this command"
            onClick={() => post({ type: "endProcess", processId })}
          />
        )}
      </div>
      {row.output && (
        <div class="output">
          <pre>{open ? row.output : lines.slice(-OUTPUT_LINES_FOLDED).join("\n")}</pre>
        </div>
      )}
      {(row.outputCut || lines.length > OUTPUT_LINES_FOLDED) && (
        <div class="hover-actions">
          <IconButton
            icon="go-to-file"
            label="Open the whole output"
            onClick={() => post({ type: "openOutput", turnId, index })}
          />
        </div>
      )}
    </div>
  );
}

function verdict({ outcome, exitCode, durationMs }: CommandRow): string {
  if (outcome === "inProgress") return "";
  if (outcome === "declined") return "declined";
  const took = durationMs && durationMs >= 1000 ? `${duration(durationMs)} · ` : "";
  return exitCode === null ? "stopped" : `${took}exit ${exitCode}`;
}

function Tool({ row }: { row: ToolRow }) {
  const [open, setOpen] = useState(false);
  const heading = (
    <>
      <OutcomeIcon outcome={row.outcome} icon={row.icon} />
      <span class="title">{row.title}</span>
      <span class="clip">{row.detail}</span>
    </>
  );
  if (!row.input) return <div class="row step tool line">{heading}</div>;
  return (
    <div class={`row step tool ${row.outcome}`}>
      <Disclosure open={open} onToggle={() => setOpen(!open)}>
        {heading}
      </Disclosure>
      {open && (
        <pre class="detail">
          <Code code={row.input} language="json" />
        </pre>
      )}
      {(open || row.outcome === "failed") && row.output && <pre class="detail">{row.output}</pre>}
    </div>
  );
}

function OutcomeIcon({ outcome, icon }: { outcome: Outcome; icon: string }) {
  if (outcome === "inProgress") return <Spinner />;
  return <Icon name={{ completed: icon, failed: "error", declined: "circle-slash" }[outcome]} />;
}

function NoticeView({ notice, latest }: { notice: Notice; latest: boolean }) {
  const { level, text, detail, remedy } = notice;
  return (
    <div class={`row notice ${level}`} role={latest && level === "error" ? "alert" : "note"}>
      <Icon name={level} />
      <div class="body">
        <div>{text}</div>
        {detail && <div class="muted">{detail}</div>}
        {level !== "info" && <OpenConfig message={detail ?? text} />}
        {remedy && latest && (
          <div class="buttons">
            <Button onClick={runner(remedy.command)}>{remedy.label}</Button>
          </div>
        )}
      </div>
    </div>
  );
}
