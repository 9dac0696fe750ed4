"""Finding and organising stored threads."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire
from protocol.threads import AboutThread, GitInfo, SortDirection, Thread

SortKey = Literal["created_at", "updated_at", "recency_at", "section_position"]
ThreadIds = Annotated[list[str], Field(max_length=100)]


class ThreadQuery(Wire):
    """Newest first by `created_at`, and not archived, unless asked otherwise."""

    cursor: str | None = None
    limit: Annotated[int, Field(ge=0)] | None = None
    sort_key: SortKey | None = None
    sort_direction: SortDirection | None = None
    archived: bool | None = None
    source_kinds: list[str] | None = None


class ThreadListParams(ThreadQuery):
    cwd: str | list[str] | None = None
    model_providers: list[str] | None = None
    search_term: str | None = None
    included_thread_ids: ThreadIds | None = None
    excluded_thread_ids: ThreadIds | None = None
    # Sub-agents are listed only with one of these, or if `sourceKinds` names them.
    parent_thread_id: str | None = None
    ancestor_thread_id: str | None = None
    # No thread of ours has a project or section, or is attached to one, so these match nothing.
    attached_to_thread_id: str | None = None
    project_id: str | None = None
    section_id: str | None = None


class ThreadListResponse(Wire):
    data: list[Thread]
    next_cursor: str | None = None
    backwards_cursor: str | None = None


class ThreadSearchParams(ThreadQuery):
    """Finds text anywhere in a thread's name and its user and agent messages, ignoring case."""

    search_term: Annotated[str, Field(max_length=65_536)]
    cwd: str | list[str] | None = None  # As for `thread/list`. Codex lacks it.


class ThreadSearchResult(Wire):
    thread: Thread
    snippet: str


class ThreadSearchResponse(Wire):
    data: list[ThreadSearchResult]
    next_cursor: str | None = None
    backwards_cursor: str | None = None


class ThreadLoadedListParams(Wire):
    cursor: str | None = None
    limit: Annotated[int, Field(ge=0)] | None = None


class ThreadLoadedListResponse(Wire):
    data: list[str]
    next_cursor: str | None = None


class ThreadSetNameParams(AboutThread):
    name: str


class ThreadSetNameResponse(Wire):
    pass


class ThreadMetadataUpdateParams(AboutThread):
    """A member of `gitInfo` that is left out stays as it is; null clears it."""

    git_info: GitInfo | None = None


class ThreadMetadataUpdateResponse(Wire):
    thread: Thread


class ThreadArchiveParams(AboutThread):
    pass


class ThreadArchiveResponse(Wire):
    pass


class ThreadUnarchiveParams(AboutThread):
    pass


class ThreadUnarchiveResponse(Wire):
    thread: Thread


class ThreadDeleteParams(AboutThread):
    pass


class ThreadDeleteResponse(Wire):
    pass


class ThreadNameUpdatedNotification(AboutThread):
    thread_name: str | None = None


class ThreadArchivedNotification(AboutThread):
    pass


class ThreadUnarchivedNotification(AboutThread):
    pass


class ThreadDeletedNotification(AboutThread):
    pass
