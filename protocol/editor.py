"""Treadle's extensions for editors: unsaved buffers, review and undo. See docs/extensions.md."""

from typing import Literal

from protocol.base import AbsolutePath, Omittable, Wire


class Buffer(Wire):
    path: AbsolutePath
    text: str
    base: Omittable[str] = None  # The file's text when the editor last loaded or saved it.


class BuffersReadParams(Wire):
    thread_id: str


class BuffersReadResponse(Wire):
    buffers: list[Buffer]


class BuffersWriteParams(Wire):
    thread_id: str
    path: str
    before: str
    after: str
    # Only if the file has changed under the buffer: its text on disk, which `after` has merged in.
    disk: Omittable[str] = None


class BuffersWriteResponse(Wire):
    written: bool


class BuffersSavingParams(Wire):
    path: AbsolutePath
    text: str


class BuffersSavingResponse(Wire):
    pass


class ChangedText(Wire):
    """None stands for a file that is absent."""

    path: str
    before: str | None
    after: str | None
    encoding: Omittable[str] = None  # That of `before`, if it is not UTF-8.


class ChangedBinary(Wire):
    """A file that is not text on one side or both."""

    path: str
    binary: Literal[True]


ChangedFile = ChangedText | ChangedBinary


class Proposal(Wire):
    """The `treadle` member of a request to approve a file change."""

    files: list[ChangedFile]


class SettledFile(Wire):
    path: str
    text: str | None


class Remark(Wire):
    """The `treadle` member of a reply that declines. The model is told it."""

    reason: Omittable[str] = None  # In the user's words.
    unasked: Omittable[bool] = None  # The client had nobody to ask.


class Settlement(Remark):
    """The `treadle` member of the reply. A file that is not listed is accepted as proposed."""

    files: list[SettledFile] = []


class TurnChangesParams(Wire):
    thread_id: str
    turn_id: str


class MovedFile(Wire):
    """Two entries of a list of changes, a deletion and an addition, that are one rename."""

    source: str
    target: str


class TurnChangesResponse(Wire):
    """The optional lists are left out when they are empty."""

    files: list[ChangedFile]
    doubtful: Omittable[list[ChangedFile]] = None  # Changes that may be someone else's.
    undone: Omittable[list[str]] = None  # Those of the above that are no longer on disk.
    skipped: Omittable[list[str]] = None  # Changes that are known only by name.
    moves: Omittable[list[MovedFile]] = None


class TurnUndoParams(TurnChangesParams):
    paths: list[AbsolutePath] | None = None


class TurnUndoResponse(Wire):
    restored: list[str]
    conflicts: list[str]
    skipped: list[str]
    doubtful: Omittable[list[str]] = None  # Those of `skipped` that are taken back if named.


class TurnRedoParams(TurnUndoParams):
    pass


class TurnRedoResponse(TurnUndoResponse):
    pass


class ThreadChangesParams(Wire):
    thread_id: str
    include_accepted: bool = False


class ThreadChangesResponse(TurnChangesResponse):
    pass


class AcceptedFile(Wire):
    path: AbsolutePath
    text: str | None  # Its `before`, with the accepted hunks applied.


class ThreadAcceptParams(Wire):
    thread_id: str
    paths: list[AbsolutePath] = []  # Files and folders in which all is accepted.
    files: list[AcceptedFile] = []


class ThreadAcceptResponse(Wire):
    pass


class ThreadUndoParams(Wire):
    """For a turn and all that came after it."""

    thread_id: str
    from_turn_id: str | None  # None is the thread's first, even if a revert has dropped it.
    paths: list[AbsolutePath] | None = None
    preview: bool = False


class ThreadUndoResponse(TurnUndoResponse):
    applied: bool
    files: Omittable[list[ChangedFile]] = None  # In a preview: what would be written.


class ThreadRedoParams(ThreadUndoParams):
    pass


class ThreadRedoResponse(ThreadUndoResponse):
    pass
