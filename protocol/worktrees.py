"""Treadle's extension for threads that work in a git worktree. See docs/extensions.md."""

from protocol.base import AbsolutePath, Omittable, Wire
from protocol.editor import ChangedFile
from protocol.threads import AboutThread, WorktreePlace


class WorktreeSummary(WorktreePlace):
    """Files are named by their paths in the checkout."""

    thread_id: str
    title: str | None = None  # The thread's name or first words, if it is stored.
    archived: bool = False
    shared_with: list[str] = []  # The other threads that work in it, and are not archived.
    leftover: bool  # Its thread has been deleted, or was ephemeral and has closed.
    changed: list[str] = []  # What an apply would merge.
    undoable: list[str] = []  # What the latest apply merged, which an undo would take back.
    ignored: list[str] = []  # Files and folders that the thread wrote and git ignores.
    commits: int = 0  # Those made in the worktree that no branch has.
    branch: str | None = None  # Where its work was last kept.
    holds_work: bool = True  # Whether removing it would lose anything.
    error: Omittable[str] = None  # Why it could not be looked through.


class WorktreeListParams(Wire):
    cwd: AbsolutePath | None = None  # Only those of the checkout that holds this folder.
    thread_id: str | None = None  # Only the one that this thread works in.


class WorktreeListResponse(Wire):
    data: list[WorktreeSummary]


class WorktreeChangesParams(AboutThread):
    pass


class WorktreeChangesResponse(Wire):
    files: list[ChangedFile]
    ignored: list[str]


class WorktreeUndoParams(AboutThread):
    paths: list[AbsolutePath] | None = None


class WorktreeUndoResponse(Wire):
    restored: list[str]
    conflicts: list[str]
    skipped: list[str]


class WorktreeApplyParams(WorktreeUndoParams):
    overwrite: bool = False  # The worktree's version of each of `paths` replaces the checkout's.


class WorktreeApplyResponse(Wire):
    applied: list[str]
    conflicts: list[str]
    skipped: list[str]
    ignored: list[str]


class WorktreeKeepParams(AboutThread):
    branch: str | None = None
    message: str | None = None


class WorktreeKeepResponse(Wire):
    branch: str
    commit: str
    skipped: list[str]  # Changed files that the branch lacks.
    ignored: list[str]


class WorktreeDiscardParams(AboutThread):
    force: bool = False  # The user has agreed to lose what it holds.


class WorktreeDiscardResponse(Wire):
    pass
