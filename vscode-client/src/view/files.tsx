// File changes in the transcript: each patch as it happens, and each turn's list with undo and redo.

import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";

import type { ChangedFile, PatchedFile, Row } from "../shared/state";
import { count, namesIn, shortPath } from "../shared/words";
import { post } from "./host";
import {
  Button,
  Disclosure,
  FileButton,
  Icon,
  IconButton,
  LineCounts,
  Roots,
  Spinner,
} from "./parts";

const FILES_LISTED = 8;

/** Whether the thread's files went with its worktree, which leaves nothing to undo or redo. */
export const Discarded = createContext(false);

export function PatchedFiles({ row }: { row: Row & { kind: "patch" } }) {
  return (
    <>
      {row.files.map((file) => (
        <PatchStep key={file.path} file={file} outcome={row.outcome} />
      ))}
    </>
  );
}

function PatchStep({
  file,
  outcome,
}: {
  file: PatchedFile;
  outcome: (Row & { kind: "patch" })["outcome"];
}) {
  const [open, setOpen] = useState(false);
  const roots = useContext(Roots);
  const done = file.movedTo
    ? "Moved"
    : { add: "Created", update: "Edited", delete: "Deleted" }[file.kind];
  const verb = {
    completed: done,
    inProgress: "Editing",
    failed: "Could not edit",
    declined: "Declined",
  }[outcome];
  const icon = { completed: "edit", failed: "error", declined: "circle-slash" };
  const paths = [file.path, file.movedTo ?? []].flat().map((path) => shortPath(path, roots));
  return (
    <div class={`row step patch ${outcome}`}>
      <Disclosure open={open} onToggle={() => setOpen(!open)}>
        {outcome === "inProgress" ? <Spinner /> : <Icon name={icon[outcome]} />}
        <span class="clip" title={paths.join(" → ")}>
          {verb} <span class="title">{paths.join(" → ")}</span>
        </span>
        <LineCounts lines={file.lines} />
      </Disclosure>
      {open && <DiffPreview file={file} />}
    </div>
  );
}

export function DiffPreview({ file }: { file: PatchedFile }) {
  const looks: Record<string, string> = { "+": "plus", "-": "minus", "@": "gap", "\\": "gap" };
  const lines = file.preview[0]?.startsWith("@@") ? file.preview.slice(1) : file.preview;
  return (
    <pre class="diff">
      <code>
        {lines.map((line, index) => (
          <span key={index} class={looks[line[0] ?? ""] ?? ""}>
            {line.startsWith("@@") ? " ⋯" : line}
          </span>
        ))}
        {file.omittedLines > 0 && (
          <span class="gap"> ⋯ {count(file.omittedLines, "more line")}</span>
        )}
      </code>
    </pre>
  );
}

export function ChangeList({ row: { changes, turnId } }: { row: Row & { kind: "changes" } }) {
  const [showAll, setShowAll] = useState(false);
  const roots = useContext(Roots);
  useEffect(() => {
    if (!changes) post({ type: "loadChanges", turnId });
  }, [changes, turnId]);
  const { files = [], uncovered = [] } = changes ?? {};
  if (files.length + uncovered.length === 0) return null;
  const listed = files.filter(
    (file, index) => showAll || index < FILES_LISTED || file.problem || file.doubtful,
  );
  return (
    <section class="row boxed changes" aria-label="Changed files">
      {files.length > 0 && <ChangeListHead files={files} turnId={turnId} />}
      <ul>
        {listed.map((file) => (
          <ChangeEntry key={file.path} file={file} turnId={turnId} />
        ))}
      </ul>
      {listed.length < files.length && (
        <Button look="quiet" onClick={() => setShowAll(true)}>
          Show {files.length - listed.length} more
        </Button>
      )}
      {uncovered.length > 0 && (
        <div class="uncovered muted">
          Changed, and not covered by Undo: {namesIn(uncovered, roots)}
        </div>
      )}
    </section>
  );
}

function ChangeListHead({ files, turnId }: { files: ChangedFile[]; turnId: string }) {
  const standing = files.filter((file) => !file.undone);
  const restored = files.length - standing.length;
  const discarded = useContext(Discarded);
  const canUndo = standing.some((file) => !file.doubtful);
  const whole = `${count(files.length, "file")} ${restored ? "restored" : "changed"}`;
  if (discarded) {
    return (
      <div class="head">
        <span class="title">{count(files.length, "file")} in the discarded worktree</span>
      </div>
    );
  }
  return (
    <div class="head">
      <span class="title">
        {restored && standing.length ? `${restored} of ${files.length} restored` : whole}
      </span>
      <LineCounts lines={totalLines(standing)} />
      <span class="spacer" />
      {canUndo && (
        <>
          <Button look="quiet" onClick={() => post({ type: "undo", turnId })}>
            <Icon name="discard" /> Undo
          </Button>
          <Button look="quiet" onClick={() => post({ type: "reviewTurn", turnId })}>
            <Icon name="diff" /> Review
          </Button>
        </>
      )}
      {!canUndo && restored > 0 && (
        <Button look="quiet" onClick={() => post({ type: "redo", turnId })}>
          <Icon name="redo" /> Redo
        </Button>
      )}
    </div>
  );
}

function ChangeEntry({ file, turnId }: { file: ChangedFile; turnId: string }) {
  const { path, undone } = file;
  const name = shortPath(path, useContext(Roots));
  const discarded = useContext(Discarded);
  return (
    <li class={undone ? "undone" : ""}>
      <div class="line">
        <FileButton file={file} onClick={() => post({ type: "reviewTurn", turnId, path })} />
        <LineCounts lines={file.lines} />
        {!discarded && (
          <IconButton
            icon={undone ? "redo" : "discard"}
            label={`${undone ? "Redo" : "Undo"} ${name}`}
            onClick={() => post({ type: undone ? "redo" : "undo", turnId, path })}
          />
        )}
      </div>
      <ChangeNotes file={file} />
    </li>
  );
}

/** What there is to say below a changed file's name. */
export function ChangeNotes({ file }: { file: ChangedFile }) {
  const roots = useContext(Roots);
  return (
    <>
      {file.movedFrom && (
        <div class="problem muted">Renamed from {shortPath(file.movedFrom, roots)}</div>
      )}
      {file.doubtful && !file.undone && (
        <div class="problem" role="note">
          <Icon name="question" /> May not be Treadle's change, so only its own buttons act on it.
        </div>
      )}
      {file.problem && (
        <div class="problem" role="alert">
          <Icon name="warning" /> {file.problem}
        </div>
      )}
    </>
  );
}

export function totalLines(files: ChangedFile[]): ChangedFile["lines"] {
  const total = (side: "added" | "removed") =>
    files.reduce((sum, file) => sum + (file.lines?.[side] ?? 0), 0);
  return { added: total("added"), removed: total("removed") };
}
