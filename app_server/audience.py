"""The interfaces through which lower layers reach clients."""

from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    from protocol.base import Wire

Reply = TypeVar("Reply", bound="Wire")


class AskError(Exception):
    """The client answered with an error or with nonsense, or no client can answer."""


class Listener(Protocol):
    """One client, or several."""

    def emit(self, notification: "Wire") -> None:
        """Queue a notification. It never waits, so it is safe in clean-up after a cancel."""

    async def drain(self) -> None:
        """Wait while a client is behind. Whoever emits without bound must call this as it goes."""


class Audience(Listener, Protocol):
    """The clients that follow a thread."""

    @property
    def extensions(self) -> frozenset[str]:
        """The members of `capabilities.treadle` that some client has turned on."""

    async def ask(self, params: "Wire", reply: type[Reply]) -> Reply:
        """Send a request and wait for its reply, or raise `AskError`. Cancelling withdraws it."""
