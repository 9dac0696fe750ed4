// A worktree thread's panel: what it holds that the user's checkout lacks, and what to do with that.

import { useMemo, useState } from "preact/hooks";

import type { WorktreeDeed, WorktreeFile, WorktreeState } from "../shared/parallel";
import { baseName, count } from "../shared/words";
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

const FILES_AT_ONCE = 100;

const LEFT = {
  conflict: "You changed the same place. Click the file to compare.",
  skipped: "Left out, since it is protected, too large or cannot be written.",
  ignored: "Ignored by git, so it is applied only by itself.",
};

function doer(deed: WorktreeDeed, path?: string) {
  return () => post({ type: "worktree", deed, ...(path ? { path } : {}) });
}

/** While the thread is `busy`, its files are changing, and the server would refuse an apply. */
export function WorktreePanel({ worktree, busy }: { worktree: WorktreeState; busy: boolean }) {
  const { summary, files, outcome, working } = worktree;
  const [chosen, setOpen] = useState<boolean | null>(null);
  const [most, setMost] = useState(FILES_AT_ONCE);
  const roots = useMemo(() => [worktree.checkout], [worktree.checkout]);
  const open = chosen ?? !busy;
  const disabled = busy || working;
  const problemsFirst = files.toSorted((a, b) => Number(isProblem(b)) - Number(isProblem(a)));
  return (
    <section class="panel worktree" aria-label="Worktree">
      <Disclosure open={open} onToggle={() => setOpen(!open)}>
        {working ? <Spinner /> : <Icon name="git-branch" />}
        <span class="title" title={worktree.path}>
          Worktree
        </span>
        <span class="clip spacer">{busy ? "in use by this turn" : standing(worktree)}</span>
      </Disclosure>
      {open && (
        <Roots.Provider value={roots}>
          <ul>
            {problemsFirst.slice(0, most).map((file) => (
              <Entry key={file.path} file={file} disabled={disabled} />
            ))}
            {files.length > most && (
              <Button look="quiet" onClick={() => setMost(most + FILES_AT_ONCE)}>
                Show more
              </Button>
            )}
          </ul>
          {summary === null && <div class="muted">Your next message starts from a new copy.</div>}
          {summary?.error && <div class="muted">{summary.error}</div>}
          {outcome && <div role="status">{outcome}</div>}
          {summary && (
            <div class="buttons">
              {summary.changed.length > 0 && (
                <Button
                  look="primary"
                  title="Merge these changes into your checkout"
                  disabled={disabled}
                  onClick={doer("apply")}
                >
                  Apply
                </Button>
              )}
              {summary.undoable.length > 0 && (
                <Button look="quiet" disabled={working} onClick={doer("undo")}>
                  Undo apply
                </Button>
              )}
              {(summary.holdsWork || summary.undoable.length > 0) && (
                <Button look="quiet" disabled={disabled} onClick={doer("keep")}>
                  Keep as branch…
                </Button>
              )}
              <Button look="quiet" disabled={disabled} onClick={doer("discard")}>
                Discard…
              </Button>
            </div>
          )}
        </Roots.Provider>
      )}
    </section>
  );
}

function isProblem({ left }: WorktreeFile): boolean {
  return left === "conflict" || left === "skipped";
}

function standing({ summary, files }: WorktreeState): string {
  if (!summary) return summary === null ? "discarded" : "";
  const conflicts = files.filter(({ left }) => left === "conflict").length;
  if (summary.error) return "cannot be read";
  if (conflicts) return count(conflicts, "conflict");
  if (summary.branch && !summary.holdsWork) return `kept as ${summary.branch}`;
  if (files.length) return `${count(files.length, "file")} not applied`;
  return summary.commits ? `${count(summary.commits, "commit")} on no branch` : "nothing to apply";
}

function Entry({ file, disabled }: { file: WorktreeFile; disabled: boolean }) {
  const { path, left } = file;
  return (
    <li>
      <div class="line">
        <FileButton file={file} onClick={doer("review", path)} />
        <LineCounts lines={file.lines} />
        <IconButton
          icon="check"
          label={`Apply ${baseName(path)}`}
          disabled={disabled}
          onClick={doer("apply", path)}
        />
      </div>
      {left && (
        <div class="problem">
          {isProblem(file) && <Icon name="warning" />} {LEFT[left]}
          {left === "conflict" && (
            <Button look="quiet" disabled={disabled} onClick={doer("overwrite", path)}>
              Replace yours with this version
            </Button>
          )}
        </div>
      )}
    </li>
  );
}
