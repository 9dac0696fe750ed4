"""What a connection needs of the pipe or socket beneath it."""

from typing import Protocol


class Transport(Protocol):
    async def receive(self) -> bytes:
        """The next bytes, cut anywhere, or none at the end. A line feed ends each message."""

    async def send(self, lines: list[bytes]) -> None:
        """Write messages, each ending in a line feed. Raises `OSError` if the client is gone."""
