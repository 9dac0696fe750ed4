"""The server's files, for a client that may be on another machine.

These act for the user, not for the model, so no sandbox or approval applies.
"""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocol.base import AbsolutePath, Wire


class AboutPath(Wire):
    path: AbsolutePath


class FsReadFileParams(AboutPath):
    pass


class FsReadFileResponse(Wire):
    data_base64: str


class FsWriteFileParams(AboutPath):
    data_base64: str


class FsWriteFileResponse(Wire):
    pass


class FsCreateDirectoryParams(AboutPath):
    """`recursive` is true unless given."""

    recursive: bool | None = None


class FsCreateDirectoryResponse(Wire):
    pass


class FsGetMetadataParams(AboutPath):
    pass


class FsGetMetadataResponse(Wire):
    """All but `isSymlink` describe a link's target. `createdAtMs` is 0 where it is not known."""

    is_directory: bool
    is_file: bool
    is_symlink: bool
    size_bytes: int
    created_at_ms: int
    modified_at_ms: int


class FsReadDirectoryParams(AboutPath):
    pass


class FsReadDirectoryEntry(Wire):
    file_name: str
    is_directory: bool
    is_file: bool


class FsReadDirectoryResponse(Wire):
    entries: list[FsReadDirectoryEntry]


class FsRemoveParams(AboutPath):
    """`recursive`, and `force` (a missing path is no error), are true unless given."""

    recursive: bool | None = None
    force: bool | None = None


class FsRemoveResponse(Wire):
    pass


class FsCopyParams(Wire):
    source_path: AbsolutePath
    destination_path: AbsolutePath
    recursive: bool = False


class FsCopyResponse(Wire):
    pass


class FsWatchParams(AboutPath):
    """Watch a file, which need not exist yet, or the entries directly inside a folder."""

    watch_id: str


class FsWatchResponse(AboutPath):
    pass


class FsUnwatchParams(Wire):
    watch_id: str


class FsUnwatchResponse(Wire):
    pass


class FsChangedNotification(Wire):
    watch_id: str
    changed_paths: list[str]


class FuzzyFileSearchParams(Wire):
    """A search that is still waiting ends, empty, when another comes with the same token."""

    query: Annotated[str, Field(max_length=1024)]
    roots: list[str]
    cancellation_token: str | None = None


class FuzzyFileSearchResult(Wire):
    """`path` is relative to `root`, and `indices` are its characters that matched."""

    model_config = ConfigDict(alias_generator=None)

    root: str
    path: str
    file_name: str
    match_type: Literal["file", "directory"]
    score: int
    indices: list[int]


class FuzzyFileSearchResponse(Wire):
    files: list[FuzzyFileSearchResult]
