"""The whole server: the shared services, and the threads that are built on them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import anyio

from app_server.home import Home
from app_server.rpc.queues import Queues
from app_server.services.server import ServerServices
from app_server.workspace import ROLLBACKS

if TYPE_CHECKING:
    from app_server.threads.threads import Threads


class Server(ServerServices):
    def __init__(self, home: Home, overrides: Sequence[str] = ()) -> None:
        super().__init__(home, overrides)
        self.queues = Queues()
        self.sign_ins: dict[str, anyio.CancelScope] = {}  # Those that await a browser, by login id.
        # Before anything can look at files that a killed server left half changed.
        with suppress(OSError):
            if os.listdir(home.private / ROLLBACKS):
                from app_server.workspace.rollback import roll_back_abandoned

                roll_back_abandoned(home)

    @cached_property
    def threads(self) -> "Threads":
        from app_server.threads.threads import Threads

        return Threads(self, self.queues)
