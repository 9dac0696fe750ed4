"""Treadle's extensions for editors: unsaved buffers, review and undo. See docs/extensions.md."""

from typing import Literal

from protocol.base import AbsolutePath, Omittable, Wire


class Buffer(Wire):
    path: AbsolutePath
    text: str


class BuffersReadParams(Wire):
    thread_id: str


class BuffersReadResponse(Wire):
    buffers: list[Buffer]


class BuffersWriteParams(Wire):
    thread_id: str
    path: str
    before: str
    after: str


class BuffersWriteResponse(Wire):
    written: bool


class ChangedText(Wire):
    """None stands for a file that is absent."""

    path: str
    before: str | None
    after: str | None


class ChangedBinary(Wire):
    """A file that is not UTF-8 text on one side or both."""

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


class TurnChangesResponse(Wire):
    files: list[ChangedFile]


class TurnUndoParams(TurnChangesParams):
    paths: list[AbsolutePath] | None = None


class TurnUndoResponse(Wire):
    restored: list[str]
    conflicts: list[str]
    skipped: list[str]


class TurnRedoParams(TurnUndoParams):
    pass


class TurnRedoResponse(TurnUndoResponse):
    pass
