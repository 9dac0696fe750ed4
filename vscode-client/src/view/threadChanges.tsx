// Above the message box: all that the thread has changed, to review, accept, take back and stage.

import { useContext, useState } from "preact/hooks";

import type { ThreadChangesVerb, ThreadFile } from "../shared/state";
import { count, shortPath } from "../shared/words";
import { ChangeNotes, totalLines } from "./files";
import { post } from "./host";
import { Disclosure, FileButton, Icon, IconButton, LineCounts, Roots } from "./parts";

const FILES_LISTED = 200;

function asker(verb: ThreadChangesVerb, path?: string): () => void {
  return () => post({ type: "threadChanges", verb, ...(path && { path }) });
}

export function ThreadChanges({ files }: { files: ThreadFile[] }) {
  const [open, setOpen] = useState(false);
  if (files.length === 0) return null;
  const waiting = files.filter((file) => !file.accepted);
  const certain = waiting.filter((file) => !file.doubtful);
  return (
    <section class="thread-changes" aria-label="All changes of this thread">
      <div class="line">
        <Disclosure open={open} onToggle={() => setOpen(!open)}>
          {certain.length < waiting.length && <Icon name="question" />}
          <span class="title clip">
            {waiting.length
              ? `${count(waiting.length, "file")} to review`
              : `${count(files.length, "file")} accepted`}
          </span>
          <LineCounts lines={totalLines(waiting)} />
        </Disclosure>
        <span class="spacer" />
        {certain.length > 0 && (
          <>
            <IconButton icon="diff" label="Review all changes" onClick={asker("review")} />
            <IconButton icon="check-all" label="Accept all changes" onClick={asker("accept")} />
          </>
        )}
        <IconButton icon="add" label="Stage all changes in git" onClick={asker("stage")} />
      </div>
      {open && (
        <ul>
          {files.slice(0, FILES_LISTED).map((file) => (
            <Entry key={file.path} file={file} />
          ))}
          {files.length > FILES_LISTED && (
            <li class="muted">and {files.length - FILES_LISTED} more</li>
          )}
        </ul>
      )}
    </section>
  );
}

function Entry({ file }: { file: ThreadFile }) {
  const { path, accepted } = file;
  const name = shortPath(path, useContext(Roots));
  return (
    <li class={accepted ? "accepted" : ""}>
      <div class="line">
        <FileButton file={file} onClick={asker("review", path)} />
        {accepted ? <span class="muted">accepted</span> : <LineCounts lines={file.lines} />}
        <IconButton
          icon="discard"
          label={`Undo all changes to ${name}`}
          onClick={asker("undo", path)}
        />
        <IconButton
          icon="check"
          label={`Accept ${name}`}
          disabled={accepted}
          onClick={asker("accept", path)}
        />
        <IconButton icon="add" label={`Stage ${name}`} onClick={asker("stage", path)} />
      </div>
      <ChangeNotes file={file} />
    </li>
  );
}
