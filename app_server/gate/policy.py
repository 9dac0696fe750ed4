"""What a thread may do, as its settings and config stand at one moment."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from app_server.config.schema import Config
from app_server.gate.decision import Action, Verdict, decide
from app_server.home import Home
from app_server.sandbox.access import Access, thread_access
from app_server.settings import Settings
from protocol.policy import ReadOnly, WorkspaceWrite


class Policy(NamedTuple):
    settings: Settings
    config: Config
    home: Home

    @property
    def confined(self) -> bool:
        return isinstance(self.settings.sandbox, ReadOnly | WorkspaceWrite)

    def access(self) -> Access:
        """As the disk now stands: a `.git` that has just been made is protected too."""
        return thread_access(self.settings, self.home)

    def decide(self, action: Action, subjects: Iterable[Hashable] = ()) -> Verdict:
        """`subjects` are what the user would be accepting for the session."""
        verdict = decide(self.settings.approval_policy, self.confined, action)
        return verdict._replace(subjects=frozenset(subjects)) if verdict.asks else verdict
