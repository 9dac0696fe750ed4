"""Tells the model which guards are in force: those of the back end, not only of the policy."""

from functools import cache
from importlib.resources import files

from app_server.home import Home
from app_server.sandbox.access import Access, thread_access
from app_server.sandbox.backends import Backend
from app_server.settings import Settings
from protocol.policy import ApprovalPolicy, ExternalSandbox, GranularApproval


def describe_permissions(settings: Settings, home: Home, backend: Backend) -> str:
    """The body of `<permissions instructions>`. It changes only when the guards do."""
    access = thread_access(settings, home)
    if access.confined:
        names = _sandbox_pieces(access, backend.name)
        names.append("escalate" if may_escalate(settings.approval_policy) else "never")
    else:
        names = ["external" if isinstance(settings.sandbox, ExternalSandbox) else "unconfined"]
    if settings.approval_policy == "untrusted":
        names.append("untrusted")
    text = "\n".join(_pieces()[name] for name in names)
    return text.format(
        roots="\n".join(f"- {root}" for root in access.writable_roots),
        network=getattr(settings.sandbox, "network_access", ""),
    )


def may_escalate(policy: ApprovalPolicy) -> bool:
    if isinstance(policy, GranularApproval):
        return policy.granular.sandbox_approval
    return policy != "never"


def _sandbox_pieces(access: Access, backend: str) -> list[str]:
    if backend == "none":
        return ["no-backend"]
    writing = "read-only-commands" if backend == "landlock" else "workspace-write"
    offline = "no-network" if backend == "landlock" else "loopback"
    names = [writing if access.writable_roots else "read-only"]
    if names != ["workspace-write"] and backend != "seatbelt":
        names.append("scratch")
    return [*names, "secrets", "network" if access.network else offline]


@cache
def _pieces() -> dict[str, str]:
    sections = files(__package__).joinpath("permissions.md").read_text("utf-8").split("\n## ")[1:]
    return {name: text.strip() for name, text in (section.split("\n", 1) for section in sections)}
