"""What a thread may do, as its settings, config and grants stand at one moment."""

from collections.abc import Iterable
from typing import NamedTuple

from app_server.config.permissions import host_keys
from app_server.config.schema import Config
from app_server.config.worktrees import place_of
from app_server.gate.decision import Action, Grant, Verdict, decide
from app_server.home import Home
from app_server.sandbox.access import Access, thread_outline, with_guards
from app_server.sandbox.denials import Denial, with_copies
from app_server.sandbox.skill_folders import Rules, with_skill_rules
from app_server.sandbox.temp import TempFolders
from app_server.settings import Settings
from protocol.policy import ReadOnly, WorkspaceWrite

NO_WAY_OUT = (
    "The settings deny something that only the sandbox can keep from a command, so they allow no "
    "command to leave the sandbox. Run it inside, and ask for the folders that it needs."
)


class Policy(NamedTuple):
    settings: Settings
    config: Config
    home: Home
    temp: TempFolders | None = None
    granted: frozenset[Grant] = frozenset()  # The folders and host ports, which widen the sandbox.
    withheld: frozenset[str] = frozenset()  # The families of tools that are turned off.
    skill_rules: Rules = ()

    @property
    def confined(self) -> bool:
        return isinstance(self.settings.sandbox, ReadOnly | WorkspaceWrite)

    @property
    def only_looks(self) -> bool:
        """As in a review, which changes nothing whatever the user has allowed for other work."""
        return "edit" in self.withheld

    @property
    def must_stay_confined(self) -> bool:
        """Something is denied that only the sandbox can keep a command from."""
        if self.confined and self.settings.path_limits.denies:
            return True
        return bool(self.config.requirements and self.config.requirements.needs_sandbox)

    def access(self, more: Iterable[Grant] = ()) -> Access:
        """As the disk now stands: a `.git` that has just been made is protected too."""
        access = with_skill_rules(with_guards(self.outline(more), self.home), self.skill_rules)
        if not (access.confined and self.config.has_hooks):
            return access
        from app_server.hooks.scripts import scripts_run

        scripts = scripts_run(self.config, self.settings.cwd)
        return access.with_rules([x for x in scripts if access.mode(x) == "write"], "read")

    def outline(self, more: Iterable[Grant] = ()) -> Access:
        """Quicker, and only for describing the policy: it hides and protects nothing."""
        granted = {*(() if self.only_looks else self.granted), *more}
        folders = sorted(grant.subject for grant in granted if grant.kind == "folder")
        access = thread_outline(self.settings, self.temp, folders)
        ports = [int(grant.subject) for grant in granted if grant.kind == "hostPort"]
        return as_configured(access, self.config, self.settings.permission_profile, ports)

    def decide(self, action: Action, subjects: Iterable[Grant] = ()) -> Verdict:
        """`subjects` are what the user would be accepting for the session."""
        verdict = decide(self.settings.approval_policy, self.confined, action)
        if self.must_stay_confined and not verdict.sandboxed:
            return Verdict("refuse", NO_WAY_OUT)
        return verdict._replace(subjects=frozenset(subjects)) if verdict.asks else verdict


def as_configured(
    outline: Access, config: Config, profile: str | None, granted_ports: Iterable[int] = ()
) -> Access:
    """With what config says under any sandbox policy. An edit to that counts at the next turn."""
    if not outline.confined:
        return outline
    access = outline._replace(
        network=outline.network and not host_keys(config, profile).filtered,
        host_ports=frozenset((*config.sandbox_host_ports, *granted_ports)),
    )
    denials = access.denials
    if required := config.requirements:
        denials += tuple(Denial.of("/", path) for path in required.unreadable)
        if required.network_proxy.restricts:  # What listens on such a port could be another proxy.
            access = access._replace(host_ports=frozenset())
    if denials and (place := place_of(access.cwd)):
        denials = with_copies(denials, place)
    return access._replace(denials=denials)
