"""The services of one loaded thread."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from app_server.audience import Audience
from app_server.excerpts import Kept
from app_server.gate.decision import Grant
from app_server.sandbox.skill_folders import Rules
from app_server.sandbox.temp import TempFolders
from app_server.secrets.known import KnownSecrets
from app_server.services.server import ServerServices
from app_server.services.team import Team
from app_server.store import catalog
from app_server.store.log import Log
from app_server.thread_scope import ThreadScope

if TYPE_CHECKING:
    from app_server.goals.tracker import GoalTracker
    from app_server.hooks.runner import Hooks
    from app_server.mcp.leases import ThreadServers
    from app_server.terminals.terminals import Terminals
    from app_server.workspace.buffers import Buffers
    from app_server.workspace.checkpoints.history import Checkpoints


class ThreadServices(ThreadScope):
    new_team: Callable[[], Team]  # Set by whatever loads the thread, since that loads others too.

    def __init__(
        self,
        server: ServerServices,
        thread_id: str,
        log: Log,
        audience: Audience,
        at_work: Callable[[], AbstractContextManager[object]],
    ) -> None:
        super().__init__(thread_id, log, audience, at_work)
        self.server = server
        self.grants: set[Grant] = set()
        self.skill_rules: Rules = ()  # What lets commands read the skills of the latest turn.
        self.has_run_commands = False
        self.has_team = False
        self._log = log
        if self.ephemeral:
            self.on_close(TempFolders(server.home, thread_id, mounted=False).remove)

    def save_output(self, kept: Kept) -> str:
        from app_server.sandbox.saved_output import save_output

        return save_output(self.server.sandbox.temp_of(self.id), kept)

    @property
    def can_have_goal(self) -> bool:
        """A sub-agent works only within its parent's turns."""
        return self.server.runs_goals and not (self.ephemeral or self.lineage)

    @property
    def has_goal(self) -> bool:
        """A cheap test, which spares a thread without a goal the `goal_tracker`."""
        return catalog.goal_of(self._log.database, self._log.key) is not None

    def refresh_goal(self) -> bool:
        """Tell clients if the stored goal is not as they know it, and say whether it was so."""
        return ("goal_tracker" in vars(self) or self.has_goal) and self.goal_tracker.refresh()

    @cached_property
    def goal_tracker(self) -> "GoalTracker":
        from app_server.goals.tracker import GoalTracker

        return GoalTracker(self, self._log)

    @cached_property
    def terminals(self) -> "Terminals":
        from app_server.terminals.enclosure import Enclosure
        from app_server.terminals.terminals import Terminals

        server, self.has_run_commands = self.server, True
        enclosure = Enclosure(self, server.sandbox, server.guards, self.alert)
        return Terminals(self, enclosure, server.login_environment, self.grants)

    @cached_property
    def team(self) -> Team:
        self.has_team = True
        return self.new_team()

    @cached_property
    def secrets(self) -> KnownSecrets:
        server = self.server
        return KnownSecrets(self, server.secret_sources, server.surveys, server.login_environment)

    @cached_property
    def hooks(self) -> "Hooks":
        from app_server.hooks.runner import Hooks

        server = self.server
        return Hooks(self, server.keepers, server.login_environment, self.secrets, server.home)

    @cached_property
    def buffers(self) -> "Buffers":
        from app_server.workspace.buffers import Buffers

        return Buffers(self.id, self.audience)

    @cached_property
    def mcp_servers(self) -> "ThreadServers":
        from app_server.mcp.leases import ThreadServers

        return ThreadServers(self, self.server.mcp_servers, lambda: self.secrets.masks)

    @cached_property
    def checkpoints(self) -> "Checkpoints":
        """The server's. An ephemeral thread's part of them is deleted when it closes."""
        if self.ephemeral:
            self.on_close(partial(self.server.checkpoints.forget, self.id, lambda turn_id: None))
        return self.server.checkpoints
