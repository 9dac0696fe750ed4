// Approvals, shown where they arise. None takes the focus, so a stray Enter never approves anything.

import type { ComponentChildren } from "preact";
import { useContext } from "preact/hooks";

import type {
  Answer,
  CommandPrompt,
  DecisionKey,
  PatchedFile,
  PatchPrompt,
  Prompt,
  Reply,
  Row,
} from "../shared/state";
import { commandWords } from "../shared/grantWords";
import { count, isInside, revealHidden, shortPath } from "../shared/words";
import { DiffPreview } from "./files";
import { Elicitation, isToolApproval, Questions } from "./forms";
import { post } from "./host";
import { focusMessageBox } from "./keptForm";
import { Code } from "./markdown";
import { Button, FileButton, Icon, LineCounts, Roots } from "./parts";
import { ReasonBox, withReason } from "./reasons";
import { isRepeatedApproval } from "./repeats";

const PREVIEWED_FILES = 3;
// Of a card, or of the view when the card is taller.
const SHARE_IN_SIGHT = 0.75;

/** Answers the approval that is in sight. With none, it brings what waits into sight. */
export function decideInSight(decision: DecisionKey["decision"]): void {
  if (decision === "accept" && isRepeatedApproval()) return;
  const log = document.querySelector(".log");
  const card = document.querySelector<HTMLElement>(".prompt");
  if (!log || !card) return document.querySelector<HTMLElement>(".tabs .waiting")?.click();
  const frame = log.getBoundingClientRect();
  const { top, bottom, height } = card.getBoundingClientRect();
  const inSight = Math.min(bottom, frame.bottom) - Math.max(top, frame.top);
  const isShown = inSight > SHARE_IN_SIGHT * Math.min(height, frame.height);
  const key = card.dataset["approval"];
  const reply = card.querySelector("form .buttons")
    ? { action: decision, content: {} }
    : { decision };
  if (key && isShown) post({ type: "answer", key, reply: withReason(key, reply) });
  else log.scrollBy(0, top - frame.top);
}

/** `about` is the row of the item that waits, which the prompt stands in for. */
export function PromptView({
  prompt,
  about,
  others,
  cwd,
}: {
  prompt: Prompt;
  about: Row | undefined;
  others: number;
  cwd: string;
}) {
  const answer: Answer = (reply) => {
    post({ type: "answer", key: prompt.key, reply: withReason(prompt.key, reply) });
    // The button is about to go, and the keyboard should not be left on nothing.
    focusMessageBox();
  };
  const refusal: Reply =
    prompt.kind === "elicitation" ? { action: "decline" } : { decision: "decline" };
  const reasonBox = <ReasonBox promptKey={prompt.key} refusal={refusal} answer={answer} />;
  switch (prompt.kind) {
    case "command": {
      const { icon, title } = commandWords(prompt);
      return (
        <Card others={others} icon={icon} title={revealHidden(title)} approval={prompt.key}>
          <CommandApproval prompt={prompt} cwd={cwd} answer={answer} />
          {reasonBox}
        </Card>
      );
    }
    case "patch": {
      const files = about?.kind === "patch" ? about.files : [];
      return (
        <Card
          others={others}
          icon="edit"
          title={`Change ${count(files.length, "file")}?`}
          approval={prompt.key}
        >
          <PatchApproval prompt={prompt} files={files} answer={answer} />
          {reasonBox}
        </Card>
      );
    }
    case "questions":
      return (
        <Card
          others={others}
          icon="question"
          title={prompt.questions.length > 1 ? "Questions for you" : "A question for you"}
        >
          <Questions promptKey={prompt.key} questions={prompt.questions} answer={answer} />
        </Card>
      );
    case "elicitation":
      return (
        <Card
          others={others}
          icon="plug"
          title={`MCP server ${prompt.request.serverName}`}
          approval={isToolApproval(prompt.request) ? prompt.key : undefined}
        >
          <Elicitation promptKey={prompt.key} request={prompt.request} answer={answer} />
          {isToolApproval(prompt.request) && reasonBox}
        </Card>
      );
  }
}

function Card({
  icon,
  title,
  approval,
  others,
  children,
}: {
  icon: string;
  title: string;
  /** The prompt's key, if a key press may answer it. */
  approval?: string | undefined;
  /** How many wait behind it. */
  others: number;
  children: ComponentChildren;
}) {
  return (
    <section class="row card prompt" aria-label={title} data-approval={approval}>
      <h2 class="card-title">
        <Icon name={icon} /> {title}
        {others > 0 && (
          <span class="others muted" title={`${count(others, "more request")} after this one`}>
            +{others}
          </span>
        )}
      </h2>
      {children}
    </section>
  );
}

function CommandApproval({
  prompt,
  cwd,
  answer,
}: {
  prompt: CommandPrompt;
  cwd: string;
  answer: Answer;
}) {
  const roots = useContext(Roots);
  const { prefix, host } = prompt;
  const { accept, forThread } = commandWords(prompt);
  return (
    <>
      <pre class="script">
        <Code code={prompt.command} language="bash" />
      </pre>
      {prompt.cwd && prompt.cwd !== cwd && <p class="muted">In {shortPath(prompt.cwd, roots)}</p>}
      {prompt.reason && <p>{prompt.reason}</p>}
      <div class="buttons">
        <Button look="primary" onClick={() => answer({ decision: "accept" })}>
          {accept}
        </Button>
        {forThread && (
          <Button title={forThread.hint} onClick={() => answer({ decision: "acceptForSession" })}>
            {forThread.label}
          </Button>
        )}
        <Button onClick={() => answer({ decision: "decline" })}>Decline</Button>
      </div>
      {host && (
        <Button
          look="quiet"
          title="Allow it, and save a rule that holds in this project's threads"
          onClick={() =>
            answer({
              decision: {
                applyNetworkPolicyAmendment: {
                  network_policy_amendment: { host, action: "allow" },
                },
              },
            })
          }
        >
          <span>
            Always allow <code>{host}</code>
          </span>
        </Button>
      )}
      {prefix?.length ? (
        <Button
          look="quiet"
          title="Run it, and save a rule that holds in every thread"
          onClick={() =>
            answer({
              decision: { acceptWithExecpolicyAmendment: { execpolicy_amendment: prefix } },
            })
          }
        >
          <span>
            Always allow commands that start with <code>{revealHidden(prefix.join(" "))}</code>
          </span>
        </Button>
      ) : null}
    </>
  );
}

function isOutside({ path, movedTo }: PatchedFile, roots: readonly string[]): boolean {
  return [path, movedTo ?? path].some((each) => !roots.some((root) => isInside(each, root)));
}

function PatchApproval(props: {
  prompt: Prompt & PatchPrompt;
  files: PatchedFile[];
  answer: Answer;
}) {
  const { prompt, files, answer } = props;
  const { key, begun } = prompt;
  const roots = useContext(Roots);
  return (
    <>
      {files.map((file) => (
        <div key={file.path} class="boxed">
          <div class="line">
            <FileButton
              file={file}
              onClick={() => post({ type: "reviewProposal", key, path: file.path })}
            />
            <LineCounts lines={file.lines} />
          </div>
          {file.movedTo && (
            <div class="line muted moves">Moves to {shortPath(file.movedTo, roots)}</div>
          )}
          {isOutside(file, roots) && (
            <div class="line" role="note">
              <Icon name="warning" /> Outside the workspace
            </div>
          )}
          {files.length <= PREVIEWED_FILES && !begun && <DiffPreview file={file} />}
        </div>
      ))}
      {prompt.reason && <p>{prompt.reason}</p>}
      <div class="buttons">
        <Button look="primary" onClick={() => answer({ decision: "accept" })}>
          {begun ? "Accept the rest" : "Accept"}
        </Button>
        <Button
          title="Accept, reject or edit each hunk in the diff editor"
          onClick={() => post({ type: "reviewProposal", key })}
        >
          Review
        </Button>
        <Button onClick={() => answer({ decision: "decline" })}>
          {prompt.declinesInPart ? "Reject the rest" : begun ? "Decline all" : "Decline"}
        </Button>
      </div>
      {!begun && (
        <Button look="quiet" onClick={() => answer({ decision: "acceptForSession" })}>
          Accept, and allow edits to {files.length > 1 ? "these files" : "this file"} in this thread
        </Button>
      )}
    </>
  );
}
