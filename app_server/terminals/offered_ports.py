"""Offers the user each port that a thread's commands listen on, and tells the model the outcome."""

import re

import anyio

from app_server.errors import ToolError
from app_server.gate.connections import PortEffect
from app_server.gate.decision import Grant
from app_server.gate.gate import Gate
from app_server.network.ports import Ports
from app_server.thread_scope import ThreadScope
from protocol.grants import ListeningPort, PortsChangedNotification
from protocol.items import CommandExecutionItem

FOLLOW_SECONDS = 0.5
MOST_OFFERS = 3  # At one time.
# From here up the kernel picks the ports, mostly for tests and for a tool's own helpers.
FIRST_EPHEMERAL = 32768
_PRINTED_PORT = re.compile(r"(?:localhost|\d|\]):(\d{5})\b")


class OfferedPorts:
    def __init__(self, thread: ThreadScope, grants: set[Grant], ports: Ports) -> None:
        self._thread = thread
        self._grants = grants
        self._ports = ports
        self._offered: set[int] = set()
        self._printed: set[int] = set()
        self._following = False

    def notice(self, output: str) -> None:
        self._printed.update(map(int, _PRINTED_PORT.findall(output)))

    async def offer(self, gate: Gate, item: CommandExecutionItem) -> None:
        """`item` is the command that the user is shown as the one that listens."""
        listening = await self._ports.listening()
        meant = {port for port in listening if port < FIRST_EPHEMERAL or port in self._printed}
        for port in sorted(meant - self._offered)[:MOST_OFFERS]:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._withdraw_once_closed, port, tasks.cancel_scope)
                await self._ask(gate, item, port)
                tasks.cancel_scope.cancel()

    def open(self, port: int) -> str:
        """From now on the user can reach this port whenever a command listens on it."""
        url = self._connect(port)
        self._grants.add(Grant("port", str(port)))
        self._offered.add(port)
        if not self._following:
            self._following = True
            self._thread.spawn(self._follow)
        return url

    async def listed(self) -> list[ListeningPort]:
        listening = sorted(await self._ports.listening())
        return [ListeningPort(port=port, url=self._ports.urls.get(port)) for port in listening]

    async def update(self) -> None:
        """The host's port is held only while a command listens, since the user may want it too."""
        listening = await self._ports.listening()
        wanted = listening & self._granted()
        for port in self._ports.urls.keys() - wanted:
            self._ports.close(port)
            self._announce()
            if port in listening:
                self._thread.note(f"The user can no longer reach port {port}.")
        for port in wanted:
            self._connect(port)

    async def _ask(self, gate: Gate, item: CommandExecutionItem, port: int) -> None:
        try:
            async with gate.admit(PortEffect(item, port)):
                self.open(port)
        except (ToolError, OSError) as error:
            self._thread.note(
                f"Only your own commands can reach port {port}, so give the user no link to "
                f"it. {error}"
            )
        self._offered.add(port)

    async def _withdraw_once_closed(self, port: int, question: anyio.CancelScope) -> None:
        while port in await self._ports.listening():
            await anyio.sleep(FOLLOW_SECONDS)
        question.cancel()

    async def _follow(self) -> None:
        try:
            while self._granted() or self._ports.urls:
                await anyio.sleep(FOLLOW_SECONDS)
                await self.update()
        finally:
            self._following = False

    def _granted(self) -> set[int]:
        return {int(grant.subject) for grant in self._grants if grant.kind == "port"}

    def _connect(self, port: int) -> str:
        if port not in self._ports.urls:
            self._thread.note(f"The user can open port {port} at {self._ports.open(port)}.")
            self._announce()
        return self._ports.urls[port]

    def _announce(self) -> None:
        ports = [ListeningPort(port=x, url=url) for x, url in sorted(self._ports.urls.items())]
        self._thread.audience.emit(PortsChangedNotification(thread_id=self._thread.id, open=ports))
