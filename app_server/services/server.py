"""The services that all threads and clients of one server share."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from app_server.scope import ServerScope

if TYPE_CHECKING:
    from app_server.guard.guards import Guards
    from app_server.mcp.login import Logins
    from app_server.mcp.pool import ServerPool
    from app_server.model.models import Models
    from app_server.processes.environment import LoginEnvironment
    from app_server.processes.keepers import Keepers
    from app_server.sandbox.backends import Sandbox
    from app_server.secrets.sources import SecretSources
    from app_server.store.store import Store
    from app_server.workspace.checkpoints.history import Checkpoints
    from app_server.workspace.diagnostics.servers import LanguageServers
    from app_server.workspace.search import FileSearch
    from app_server.workspace.survey import Surveys


class ServerServices(ServerScope):
    extra_skill_roots: Sequence[str] = ()  # Folders that a client has added.
    runs_goals = True  # False in a process that is to end with its one turn.

    @cached_property
    def store(self) -> "Store":
        from app_server.store.store import Store

        store = Store(self.home, self)
        self.on_close(store.close)
        return store

    @cached_property
    def keepers(self) -> "Keepers":
        from app_server.processes.keepers import Keepers

        keepers = Keepers()
        self.on_close(keepers.close)
        return keepers

    @cached_property
    def login_environment(self) -> "LoginEnvironment":
        from app_server.processes.environment import LoginEnvironment

        return LoginEnvironment(self, self.keepers)

    @cached_property
    def sandbox(self) -> "Sandbox":
        from app_server.sandbox.backends import Sandbox

        return Sandbox(self, self.keepers)

    @cached_property
    def models(self) -> "Models":
        from app_server.model.models import Models

        return Models(self, self.keepers)

    @cached_property
    def checkpoints(self) -> "Checkpoints":
        from app_server.workspace.checkpoints.history import Checkpoints

        return Checkpoints(self, self.keepers)

    @cached_property
    def language_servers(self) -> "LanguageServers":
        from app_server.workspace.diagnostics.servers import LanguageServers

        return LanguageServers(self, self.sandbox)

    @cached_property
    def file_search(self) -> "FileSearch":
        from app_server.workspace.search import FileSearch

        return FileSearch(self)

    @cached_property
    def surveys(self) -> "Surveys":
        from app_server.workspace.survey import Surveys

        return Surveys(self)

    @cached_property
    def guards(self) -> "Guards":
        from app_server.guard.guards import Guards

        return Guards(self, self.surveys, self.keepers)

    @cached_property
    def secret_sources(self) -> "SecretSources":
        from app_server.secrets.sources import SecretSources

        return SecretSources(self.home)

    @cached_property
    def mcp_servers(self) -> "ServerPool":
        from app_server.mcp.pool import ServerPool
        from app_server.mcp.server import McpHost

        return ServerPool(McpHost(self, self.keepers, self.login_environment))

    @cached_property
    def mcp_logins(self) -> "Logins":
        from app_server.mcp.login import Logins

        return Logins(self.mcp_servers)
