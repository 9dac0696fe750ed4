"""What the user has allowed beyond the sandbox, the commands left running, and their ports."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.base import Wire

GrantKind = Literal["command", "input", "file", "tool", "folder", "host", "hostPort", "port"]


class ListedGrant(Wire):
    id: str
    kind: GrantKind
    subject: str  # Such as a command's first words, a path or a host.
    # How far it holds: while the thread is loaded, or as a saved rule.
    scope: Literal["thread", "project", "everywhere"]
    decision: Literal["allow", "prompt", "forbidden"] = "allow"
    # For a command: how much it may then touch.
    reach: Literal["sandbox", "git", "outside"] | None = None
    file: str | None = None  # Where a rule is written.
    removable: bool = True  # False for one in a file that Treadle does not write.


class GrantsListParams(Wire):
    """With `threadId`, that thread's grants and its project's rules. Else the rules for `cwd`."""

    thread_id: str | None = None
    cwd: str | None = None


class GrantsListResponse(Wire):
    data: list[ListedGrant]


class GrantsRemoveParams(GrantsListParams):
    id: str


class GrantsRemoveResponse(Wire):
    removed: bool


class ListeningPort(Wire):
    port: int
    url: str | None = None  # Set once it is open to the user's machine.


class PortsListParams(Wire):
    thread_id: str


class PortsListResponse(Wire):
    data: list[ListeningPort]


class PortsOpenParams(Wire):
    thread_id: str
    port: Annotated[int, Field(ge=1, le=65535)]


class PortsOpenResponse(Wire):
    url: str


class PortsChangedNotification(Wire):
    """A port has been opened to the user's machine, or its server has stopped."""

    thread_id: str
    open: list[ListeningPort]


class Job(Wire):
    process_id: str
    command: str


class JobsChangedNotification(Wire):
    """A command has been left running in the background, or all that it started has ended."""

    thread_id: str
    running: list[Job]


class CachesResetParams(Wire):
    pass


class CachesResetResponse(Wire):
    freed_bytes: int
